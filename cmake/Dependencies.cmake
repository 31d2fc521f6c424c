# Libraries that both the runtime and the compiler use. scripts/setup.sh installs them.
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(CLI11 REQUIRED)
if(OPENRDU_BUILD_TESTS)
  find_package(GTest REQUIRED)
endif()
