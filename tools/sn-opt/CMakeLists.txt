sn_add_tool(sn-opt SOURCES Main.cpp LINK OpenRDU::Compiler)
