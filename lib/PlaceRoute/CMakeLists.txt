sn_add_library(SNPlaceRouteSolvers
  SOURCES FloorPlan.cpp MemoryCheck.cpp MemoryPlan.cpp Mesh.cpp Netlist.cpp Placer.cpp Router.cpp
          RunOrder.cpp SolvedSections.cpp Stream.cpp
  PUBLIC SNCompilerHeaders SNProgram)
# A fused multiply-add rounds otherwise, and only some processors have one.
target_compile_options(SNPlaceRouteSolvers PRIVATE -ffp-contract=off)

sn_tablegen(SNPlaceRouteIncGen ${PROJECT_SOURCE_DIR}/include/sn/PlaceRoute/Passes.td
  "sn/PlaceRoute/Passes.h.inc -gen-pass-decls -name=PlaceRoute")

sn_add_mlir_library(SNPlaceRoute
  SOURCES FlowToTile.cpp Passes.cpp ProgramBuilder.cpp ProgramMemory.cpp StreamWeights.cpp
          TaskLinker.cpp TileReader.cpp
  PUBLIC SNPlaceRouteSolvers SNTileDialect
  TABLEGEN SNPlaceRouteIncGen)
