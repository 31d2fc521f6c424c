sn_add_library(SNBase
  SOURCES DType.cpp ScalarProgram.cpp
  PUBLIC fmt::fmt Threads::Threads)
target_include_directories(SNBase PUBLIC ${PROJECT_SOURCE_DIR})
