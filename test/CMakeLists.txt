add_subdirectory(unit)
if(OPENRDU_BUILD_COMPILER)
  add_subdirectory(lit)
endif()
