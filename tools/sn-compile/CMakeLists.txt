sn_add_tool(sn-compile SOURCES Main.cpp MappingFlags.cpp TrainingFlags.cpp LINK SNCommandLine SNDriver)
