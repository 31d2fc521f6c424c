sn_tablegen(SNPartitionIncGen ${PROJECT_SOURCE_DIR}/include/sn/Partition/Passes.td
  "sn/Partition/Passes.h.inc -gen-pass-decls -name Partition")

sn_add_mlir_library(SNPartition
  SOURCES Collectives.cpp Partition.cpp Pins.cpp Plan.cpp Rewrite.cpp Search.cpp
  PUBLIC SNGraphDialect
  PRIVATE SNBuilder SNFlowDialect SNProgram
  TABLEGEN SNPartitionIncGen)
