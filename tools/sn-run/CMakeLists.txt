sn_add_tool(sn-run SOURCES Expectation.cpp Main.cpp Run.cpp LINK SNCommandLine SNSession)
