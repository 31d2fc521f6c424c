# The solvers need no MLIR, and their speed is the compiler's.
sn_add_library(SNMappingSolvers
  SOURCES
    Decisions/Decisions.cpp
    Evaluator/BufferPlan.cpp
    Evaluator/Divisions.cpp
    Evaluator/Evaluator.cpp
    Evaluator/LoopedCalls.cpp
    Evaluator/Machine.cpp
    Evaluator/PcuAllocation.cpp
    Evaluator/PcuSharing.cpp
    Evaluator/SectionProblem.cpp
    Evaluator/Splits.cpp
    Evaluator/TaskGraph.cpp
    Evaluator/Tiling.cpp
    Evaluator/TransferSplit.cpp
    Evaluator/TurnPlan.cpp
    Nests/LoopSpace.cpp
    Nests/NestGraph.cpp
    Nests/Refinement.cpp
    Nests/Relays.cpp
    Search/BlockLadder.cpp
    Search/Contest.cpp
    Search/Explanations.cpp
    Search/Precedents.cpp
    Search/RangePrices.cpp
    Search/Repeats.cpp
    Search/ScheduleSearch.cpp
    Search/SectionForming.cpp
    Search/Spans.cpp
  PUBLIC SNProgram SNCompilerHeaders)
# A fused multiply-add rounds otherwise, and only some processors have one.
target_compile_options(SNMappingSolvers PRIVATE -ffp-contract=off -fno-math-errno)

sn_tablegen(SNMappingIncGen ${PROJECT_SOURCE_DIR}/include/sn/Mapping/Passes.td
  "sn/Mapping/Passes.h.inc -gen-pass-decls -name=Mapping")

sn_add_mlir_library(SNMapping
  SOURCES
    Decisions/ApplyDecisions.cpp
    Decisions/Hints.cpp
    MachineReader.cpp
    MapSections.cpp
    Nests/BodyFusion.cpp
    Nests/ExtentFollower.cpp
    Nests/GraphToFlow.cpp
    Nests/MarkExtents.cpp
    Nests/NestAnalysis.cpp
    Nests/NestBuilder.cpp
    Nests/ViewFolding.cpp
    Nests/RefineLoops.cpp
    Nests/UpdateInPlace.cpp
    SectionWriter.cpp
    SetTarget.cpp
    SpanRepeats.cpp
  PUBLIC SNFlowDialect
  PRIVATE SNMappingSolvers
  TABLEGEN SNMappingIncGen)
