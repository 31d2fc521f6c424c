sn_add_tool(sn-run SOURCES Expectation.cpp Main.cpp Run.cpp TrainingFlags.cpp
  LINK SNCommandLine SNSession)
