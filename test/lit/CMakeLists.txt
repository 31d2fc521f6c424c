find_program(SN_LIT lit REQUIRED HINTS ${LLVM_TOOLS_BINARY_DIR})
add_test(NAME lit COMMAND ${SN_LIT} --succinct --verbose ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(lit PROPERTIES
  ENVIRONMENT "SN_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};SN_LLVM_BIN=${LLVM_TOOLS_BINARY_DIR}")

# So that clang-tidy sees it. The tutorial's test builds it against the installed tree.
add_library(ClipActivations MODULE EXCLUDE_FROM_ALL
            ${PROJECT_SOURCE_DIR}/examples/plugin/ClipActivations.cpp)
target_link_libraries(ClipActivations PRIVATE OpenRDU::Compiler)
target_compile_options(ClipActivations PRIVATE -Wno-unused-parameter)
