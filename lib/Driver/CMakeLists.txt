sn_add_mlir_library(SNRegistration
  SOURCES Nesting.cpp Parsing.cpp Pipelines.cpp Registration.cpp SectionTiming.cpp Unrolling.cpp
  PUBLIC
    SNAutodiff
    SNEval
    SNFusion
    SNGraphDialect
    SNMapping
    SNPartition
    SNPipelining
    SNPlaceRoute
    SNPrecision
    SNSimplify
    SNStreaming
    SNUpstream
  PRIVATE SNSim)

sn_add_mlir_library(SNDriver
  SOURCES Capacity.cpp Compiler.cpp Frontend.cpp Layers.cpp MacResources.cpp Messages.cpp Multigraph.cpp
          NumericsReport.cpp Options.cpp PartitionTrials.cpp
          PhaseRunner.cpp PrecisionStudies.cpp Summary.cpp Trials.cpp
  PUBLIC SNPrecisionPolicy SNProgram
  PRIVATE SNBuilder SNEmit SNImport SNOnnx SNRegistration SNSession nlohmann_json::nlohmann_json)
