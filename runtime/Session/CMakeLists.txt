sn_add_library(SNSession PUBLIC SNSim SNProfile)
