sn_add_tool(sn-compile SOURCES Main.cpp LINK SNCommandLine SNDriver)
