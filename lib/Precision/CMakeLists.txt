sn_add_library(SNPrecisionPolicy SOURCES Policy.cpp PolicyFile.cpp Search.cpp
  PUBLIC SNBase SNCompilerHeaders)

sn_tablegen(SNPrecisionIncGen ${PROJECT_SOURCE_DIR}/include/sn/Precision/Passes.td
  "sn/Precision/Passes.h.inc -gen-pass-decls -name Precision")

sn_add_mlir_library(SNPrecision
  SOURCES AssignPrecision.cpp Codes.cpp DeferWidening.cpp Exactness.cpp Operators.cpp
          PackedWeights.cpp PlaceCasts.cpp Quantize.cpp QuantizeCaches.cpp RoundStochastically.cpp
          Summation.cpp
  PUBLIC SNGraphDialect SNPrecisionPolicy
  PRIVATE SNBuilder SNCatalog
  TABLEGEN SNPrecisionIncGen)
