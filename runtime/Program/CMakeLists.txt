sn_add_library(SNProgram SOURCES Kernel.cpp PUBLIC SNArch)
