sn_tablegen(SNUpstreamIncGen ${PROJECT_SOURCE_DIR}/include/sn/Upstream/Passes.td
  "sn/Upstream/Passes.h.inc -gen-pass-decls -name Upstream")

sn_add_mlir_library(SNUpstream
  SOURCES Conversion.cpp LoopBody.cpp Pipeline.cpp Reductions.cpp Scalars.cpp Structured.cpp
          TensorOps.cpp Weights.cpp
  PUBLIC SNGraphDialect
  PRIVATE SNBuilder SNCatalog SNFlowDialect
  TABLEGEN SNUpstreamIncGen)
