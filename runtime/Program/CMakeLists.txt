sn_add_library(SNProgram SOURCES Kernel.cpp Program.cpp PUBLIC SNArch)
