cmake_minimum_required(VERSION 3.25)
project(ClipActivations LANGUAGES CXX)

find_package(OpenRDU REQUIRED)

add_library(ClipActivations MODULE ClipActivations.cpp)
target_link_libraries(ClipActivations PRIVATE OpenRDU::Compiler)
