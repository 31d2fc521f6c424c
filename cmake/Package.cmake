# The compiler as one shared library, which sn-compile, sn-opt and their plugins all use, and the
# package that `find_package(OpenRDU)` finds.

include(CMakePackageConfigHelpers)

# Adds to `archives` the target, and those of the project that it links.
function(sn_collect_archives target)
  if(NOT target MATCHES "^SN" OR target IN_LIST archives)
    return()
  endif()
  get_target_property(type ${target} TYPE)
  if(type STREQUAL STATIC_LIBRARY)
    list(APPEND archives ${target})
  endif()
  get_target_property(links ${target} INTERFACE_LINK_LIBRARIES)
  foreach(link IN LISTS links)
    string(REGEX REPLACE "^\\$<LINK_ONLY:(.*)>$" "\\1" link ${link})
    sn_collect_archives(${link})
  endforeach()
  return(PROPAGATE archives)
endfunction()

set(archives)
sn_collect_archives(SNDriver)
sn_collect_archives(SNCommandLine)

# All their objects, since a plugin may call what no tool does.
list(TRANSFORM archives REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
add_library(Compiler SHARED ${PROJECT_BINARY_DIR}/generated/Empty.cpp ${objects})
add_library(OpenRDU::Compiler ALIAS Compiler)
target_link_libraries(Compiler PRIVATE ${archives} PUBLIC fmt::fmt MLIR LLVM)
set_target_properties(Compiler PROPERTIES
  OUTPUT_NAME OpenRDU
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Spares each start of a tool the lookup of the library's own functions.
target_link_options(Compiler PRIVATE LINKER:-Bsymbolic-functions)
target_compile_features(Compiler INTERFACE cxx_std_20)

set(headers ${CMAKE_INSTALL_INCLUDEDIR}/openrdu)
target_include_directories(Compiler INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR};${PROJECT_SOURCE_DIR}/include>"
  $<INSTALL_INTERFACE:${headers}>)
target_include_directories(Compiler SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${MLIR_INCLUDE_DIRS};${LLVM_INCLUDE_DIRS};${PROJECT_BINARY_DIR}/generated>")

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/OpenRDU)
install(TARGETS Compiler EXPORT OpenRDUTargets LIBRARY NAMELINK_SKIP)
install(EXPORT OpenRDUTargets NAMESPACE OpenRDU:: DESTINATION ${package})
install(DIRECTORY dialects runtime include/sn ${PROJECT_BINARY_DIR}/generated/
        DESTINATION ${headers} FILES_MATCHING REGEX "\\.(h|h\\.inc|td)$")
configure_package_config_file(cmake/OpenRDUConfig.cmake.in OpenRDUConfig.cmake
                              INSTALL_DESTINATION ${package})
write_basic_package_version_file(OpenRDUConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/OpenRDUConfig.cmake
              ${PROJECT_BINARY_DIR}/OpenRDUConfigVersion.cmake DESTINATION ${package})

# The installed tools find the library wherever the tree is moved.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
           OUTPUT_VARIABLE toLibraries)
set(CMAKE_INSTALL_RPATH $ORIGIN/${toLibraries})
