sn_add_tool(sntilestat SOURCES Main.cpp LINK SNCommandLine SNProfile)
