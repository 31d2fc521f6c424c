# Debian 12's libdeflate has no CMake package.
find_library(DEFLATE_LIBRARY deflate REQUIRED)
find_package(utf8cpp REQUIRED)

sn_add_library(SNBase
  SOURCES AtomicFile.cpp Computer.cpp DType.cpp Escaping.cpp Heap.cpp Json.cpp MappedFile.cpp
          Npz.cpp Progress.cpp Quantization.cpp Safetensors.cpp ScalarProgram.cpp Spelling.cpp
          TemporaryFolder.cpp Tensor.cpp TensorFiles.cpp Text.cpp TextFile.cpp Version.cpp Yaml.cpp
          ZipReader.cpp ZipWriter.cpp
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE utf8cpp yaml-cpp ${DEFLATE_LIBRARY})
target_include_directories(SNBase PUBLIC ${PROJECT_SOURCE_DIR})
set_source_files_properties(Version.cpp PROPERTIES
  COMPILE_DEFINITIONS OPENRDU_VERSION="${PROJECT_VERSION}")

sn_add_library(SNCommandLine SOURCES CommandLine.cpp PUBLIC SNBase CLI11::CLI11)
