sn_add_tool(sn-compile
  SOURCES FusionFlags.cpp Main.cpp MappingFlags.cpp MultigraphFlags.cpp
          ParallelFlags.cpp PrecisionFlags.cpp TrainingFlags.cpp
  LINK OpenRDU::Compiler)
