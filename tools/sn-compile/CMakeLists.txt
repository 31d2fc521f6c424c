sn_add_tool(sn-compile SOURCES FusionFlags.cpp Main.cpp MappingFlags.cpp TrainingFlags.cpp LINK SNCommandLine SNDriver)
