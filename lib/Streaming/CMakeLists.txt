sn_tablegen(SNStreamingIncGen ${PROJECT_SOURCE_DIR}/include/sn/Streaming/Passes.td
  "sn/Streaming/Passes.h.inc -gen-pass-decls -name Streaming")

sn_add_mlir_library(SNStreaming
  SOURCES AttentionMatch.cpp ImageRuns.cpp KeyBlocks.cpp OneSection.cpp StreamAttention.cpp
          Support.cpp TileConvolutions.cpp TilePlan.cpp
  PRIVATE SNBuilder SNFlowDialect SNGraphDialect
  TABLEGEN SNStreamingIncGen)
