sn_add_library(SNArch PUBLIC SNBase)
