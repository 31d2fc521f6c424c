# Runs when a wheel is installed into its staging folder. `openrdu/bundle` becomes an ordinary
# installation, together with the shared libraries that a machine without LLVM would lack.

find_program(patchelf patchelf REQUIRED)
set(package ${CMAKE_INSTALL_PREFIX}/openrdu)
execute_process(COMMAND ${CMAKE_COMMAND} --install ${SN_BUILD_DIR} --prefix ${package}/bundle
                COMMAND_ERROR_IS_FATAL ANY)

# Installing drops the paths by which the built files find their libraries.
file(GLOB programs RELATIVE ${package}/bundle ${package}/bundle/bin/*)
list(TRANSFORM programs PREPEND ${SN_BUILD_DIR}/ OUTPUT_VARIABLE builtPrograms)
file(GLOB modules ${package}/_native.*)
# The C and C++ runtimes must be the system's, which PyTorch loads into the same process.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${builtPrograms} MODULES ${modules}
     RESOLVED_DEPENDENCIES_VAR libraries CONFLICTING_DEPENDENCIES_PREFIX twice
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+)\\.so")
# With a merged /usr, one library is found under two paths.
foreach(name IN LISTS twice_FILENAMES)
  list(GET twice_${name} 0 library)
  list(APPEND libraries ${library})
endforeach()

# An RPATH, unlike a RUNPATH, also serves the libraries' own dependencies.
function(search_in file folder)
  execute_process(COMMAND ${patchelf} --force-rpath --set-rpath "$ORIGIN/${folder}" ${file}
                  COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# A wheel holds no links, so each library is copied under the name by which it is loaded.
file(MAKE_DIRECTORY ${package}/bundle/lib)
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} library)
  file(COPY_FILE ${library} ${package}/bundle/lib/${name})
  search_in(${package}/bundle/lib/${name} .)
endforeach()
foreach(program IN LISTS programs)
  search_in(${package}/bundle/${program} ../lib)
endforeach()
foreach(module IN LISTS modules)
  search_in(${module} bundle/lib)
endforeach()
