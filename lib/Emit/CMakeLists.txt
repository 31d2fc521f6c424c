sn_add_library(SNPlot
  SOURCES Plot/FloorPlanPlot.cpp Plot/Plot.cpp Plot/SectionGraphPlot.cpp Plot/Svg.cpp
  PUBLIC SNCompilerHeaders SNProgram)

sn_add_library(SNResidentValues SOURCES ResidentValues.cpp PUBLIC SNCompilerHeaders SNProgram)

sn_add_mlir_library(SNEmit SOURCES Emit.cpp PUBLIC SNPlot PRIVATE SNPlaceRoute SNResidentValues)
