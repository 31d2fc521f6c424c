sn_add_library(SNKernels PUBLIC SNProgram)
