sn_add_mlir_library(SNFuzzModelTargets
  SOURCES ModelTargets.cpp
  PRIVATE SNBuilder SNEval SNImport SNOnnx SNRegistration)
sn_add_library(SNFuzzTargets
  SOURCES Bundle.cpp Runner.cpp Targets.cpp
  PUBLIC SNBase
  PRIVATE SNFusionRules SNFuzzModelTargets SNSession)
# Their time is spent in the readers, so a lower level only shortens the build.
target_compile_options(SNFuzzTargets PRIVATE -O1)

sn_add_unit_test(FuzzReplayTest SOURCES ReplayTest.cpp LINK SNFuzzTargets)
target_compile_definitions(FuzzReplayTest PRIVATE SN_FUZZ_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")

if(OPENRDU_SANITIZE STREQUAL "address")
  add_executable(fuzz Fuzzer.cpp JsonMutator.cpp Mutator.cpp ProtobufMutator.cpp)
  target_include_directories(fuzz SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
  target_link_libraries(fuzz PRIVATE SNFuzzTargets)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
  # The mutators are not under test, and should be fast.
  set_target_properties(fuzz PROPERTIES SN_UNSANITIZED ON)
endif()
