sn_add_library(SNProfile PUBLIC SNProgram)
