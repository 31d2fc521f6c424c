find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

sn_add_library(SNOnnx
  SOURCES Converter.cpp
          Items.cpp
          Layers.cpp
          Math.cpp
          Model.cpp
          Movement.cpp
          Node.cpp
          Onnx.cpp
          Resize.cpp
          SequenceLayers.cpp
          Spatial.cpp
          Walker.cpp
  PUBLIC SNImport)
target_include_directories(SNOnnx SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
# Conversions spend their time in the builder, so a lower level only shortens the build.
target_compile_options(SNOnnx PRIVATE -O1 "SHELL:-Xclang -fno-pch-timestamp")
target_precompile_headers(SNOnnx PRIVATE <algorithm> <cmath> <filesystem> <functional> <map> <set>
                          <span> <string> <variant> <vector> <fmt/core.h>)
