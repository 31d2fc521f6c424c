sn_add_library(SNSession
  SOURCES DeviceMemory.cpp LazyMemory.cpp LoadedProgram.cpp Reporter.cpp Session.cpp ValueEngine.cpp
  PUBLIC SNSim SNProfile)
