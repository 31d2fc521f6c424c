sn_add_mlir_library(SNEmit)
