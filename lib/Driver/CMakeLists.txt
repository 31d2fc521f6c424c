sn_add_mlir_library(SNRegistration
  SOURCES Pipelines.cpp Registration.cpp
  PUBLIC
    SNAutodiff
    SNEval
    SNFusion
    SNGraphDialect
    SNMapping
    SNPlaceRoute
    SNSimplify)

sn_add_mlir_library(SNDriver
  SOURCES Compiler.cpp Frontend.cpp Messages.cpp Summary.cpp
  PUBLIC SNProgram
  PRIVATE SNBuilder SNEmit SNImport SNRegistration nlohmann_json::nlohmann_json)
