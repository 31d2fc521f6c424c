# The toolchain file of a `pip install`. It chooses the compiler, and names everything that is
# missing before any of the build begins.

# The build needs Clang, and pip sets CXX to the compiler that built Python if the user has not.
if(NOT "$ENV{CXX}" MATCHES "clang")
  find_program(CMAKE_C_COMPILER clang-22)
  find_program(CMAKE_CXX_COMPILER clang++-22)
endif()
# Test projects read this file again.
get_property(inTryCompile GLOBAL PROPERTY IN_TRY_COMPILE)
if(inTryCompile)
  return()
endif()

set(missing)
if(NOT "$ENV{CXX}" MATCHES "clang" AND NOT CMAKE_CXX_COMPILER)
  list(APPEND missing clang-22)
endif()
foreach(need IN ITEMS
    libcli11-dev=CLI/App.hpp libdeflate-dev=libdeflate.h libfmt-dev=fmt/core.h
    libhwy-dev=hwy/highway.h libprotozero-dev=protozero/pbf_reader.hpp
    libutfcpp-dev=utf8cpp/utf8.h libxlsxwriter-dev=xlsxwriter.h
    libyaml-cpp-dev=yaml-cpp/yaml.h nlohmann-json3-dev=nlohmann/json.hpp
    zlib1g-dev=zlib.h libmlir-22-dev=mlir/IR/Builders.h llvm-22-dev=llvm/ADT/APInt.h
    mlir-22-tools=../bin/mlir-tblgen)
  string(REPLACE = ";" need ${need})
  list(POP_FRONT need package)
  unset(found)
  find_file(found ${need} PATHS /usr/include /usr/local/include /usr/lib/llvm-22/include NO_CACHE)
  if(NOT found)
    list(APPEND missing ${package})
  endif()
endforeach()
if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Building OpenRDU needs more packages. On Debian 12, run\n"
                      "  sudo apt-get install ${missing}\n"
                      "Elsewhere, install their equivalents and set CMAKE_PREFIX_PATH, or use a wheel.")
endif()
