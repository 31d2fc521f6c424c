sn_add_tool(sambatune SOURCES Main.cpp LINK SNCommandLine SNTune)
