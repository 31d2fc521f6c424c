# Finds MLIR, and declares the libraries and TableGen rules that use it.

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
find_program(SN_MLIR_TBLGEN mlir-tblgen REQUIRED HINTS ${LLVM_TOOLS_BINARY_DIR})

# Debian keeps MLIR's library where the loader does not look.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# The compiler's own headers, for its parts that need no MLIR.
add_library(SNCompilerHeaders INTERFACE)
target_include_directories(SNCompilerHeaders INTERFACE ${PROJECT_SOURCE_DIR}/include)

add_library(SNMlir INTERFACE)
target_include_directories(SNMlir SYSTEM INTERFACE ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS}
                                                   ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(SNMlir INTERFACE MLIR LLVM SNCompilerHeaders SNBase)

# Code on IR spends its time inside MLIR's shared library, so a lower level only shortens the build.
set(SN_MLIR_OPTIONS -O1 -Wno-unused-parameter "SHELL:-Xclang -fno-pch-timestamp")

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/Empty.cpp CONTENT "")
add_library(SNMlirHeaders OBJECT ${PROJECT_BINARY_DIR}/generated/Empty.cpp)
target_link_libraries(SNMlirHeaders PRIVATE SNMlir)
target_compile_options(SNMlirHeaders PRIVATE ${SN_MLIR_OPTIONS})
target_precompile_headers(SNMlirHeaders PRIVATE ${PROJECT_SOURCE_DIR}/cmake/MlirHeaders.h)

# ccache hashes the precompiled header, which holds absolute paths, unless a checksum lies beside
# it and no other flag names it. With both, a clone in another folder hits the cache.
set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xclang -include-pch -Xclang <PCH_FILE>)
file(SHA256 ${PROJECT_SOURCE_DIR}/cmake/MlirHeaders.h headerSum)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/MlirHeaders.h)
function(sn_write_pch_sum target contents)
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/cmake_pch.hxx.pch.sum
       CONTENT "${contents}")
endfunction()
sn_write_pch_sum(SNMlirHeaders "${headerSum} ${LLVM_PACKAGE_VERSION}")

# For a library of many files that spend their time in the builder, so that a lower level only
# shortens the build. The further arguments are the system headers to precompile.
function(sn_build_quickly target)
  target_compile_options(${target} PRIVATE -O1 "SHELL:-Xclang -fno-pch-timestamp")
  target_precompile_headers(${target} PRIVATE ${ARGN})
  sn_write_pch_sum(${target} "${ARGN} ${fmt_VERSION}")
endfunction()

function(sn_add_mlir_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PUBLIC;PRIVATE;TABLEGEN" ${ARGN})
  sn_add_library(${name} SOURCES ${ARG_SOURCES} PUBLIC SNMlir ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  if(NOT ARG_SOURCES)
    return()
  endif()
  target_compile_options(${name} PRIVATE ${SN_MLIR_OPTIONS})
  target_precompile_headers(${name} REUSE_FROM SNMlirHeaders)
  if(ARG_TABLEGEN)
    add_dependencies(${name} ${ARG_TABLEGEN})
  endif()
endfunction()

# sn_tablegen(TARGET FILE.td "OUTPUT FLAG..." ...): each OUTPUT is the path that code includes.
function(sn_tablegen target source)
  cmake_path(ABSOLUTE_PATH source)
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE mlirIncludes)
  foreach(rule IN LISTS ARGN)
    separate_arguments(flags UNIX_COMMAND ${rule})
    list(POP_FRONT flags output)
    set(output ${PROJECT_BINARY_DIR}/generated/${output})
    cmake_path(GET output PARENT_PATH folder)
    file(MAKE_DIRECTORY ${folder})
    add_custom_command(
      OUTPUT ${output}
      COMMAND ${SN_MLIR_TBLGEN} ${source} ${flags} ${mlirIncludes} -I${PROJECT_SOURCE_DIR}
              --write-if-changed -o ${output} -d ${output}.d
      DEPENDS ${source}
      DEPFILE ${output}.d)
    list(APPEND outputs ${output})
  endforeach()
  add_custom_target(${target} DEPENDS ${outputs})
endfunction()
