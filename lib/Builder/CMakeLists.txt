sn_add_mlir_library(SNBuilder SOURCES Builder.cpp PUBLIC SNGraphDialect)
