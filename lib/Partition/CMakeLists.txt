sn_tablegen(SNPartitionIncGen ${PROJECT_SOURCE_DIR}/include/sn/Partition/Passes.td
  "sn/Partition/Passes.h.inc -gen-pass-decls -name Partition")

# The solver needs only LLVM's containers.
sn_add_library(SNPartitionSolver
  SOURCES Solver/Cluster.cpp Solver/Expansion.cpp Solver/Layout.cpp Solver/MinCut.cpp
          Solver/Problem.cpp Solver/DivisionSearch.cpp Solver/Strategies.cpp Solver/Ties.cpp
  PUBLIC SNArch SNMlir)

sn_add_mlir_library(SNPartition
  SOURCES Collectives.cpp LateSums.cpp Partition.cpp Pieces.cpp Pins.cpp Plan.cpp Rewrite.cpp
          Traffic.cpp
  PUBLIC SNGraphDialect
  PRIVATE SNBuilder SNFlowDialect SNPartitionSolver SNProgram SNStreaming
  TABLEGEN SNPartitionIncGen)
