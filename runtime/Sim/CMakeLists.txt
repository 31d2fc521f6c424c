sn_add_library(SNSim PUBLIC SNProgram SNKernels)
