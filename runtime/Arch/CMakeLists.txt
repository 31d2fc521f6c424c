sn_add_library(SNArch SOURCES Fabric.cpp PUBLIC SNBase)
