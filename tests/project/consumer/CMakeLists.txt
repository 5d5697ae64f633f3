cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(rondo 0.1 REQUIRED)
add_executable(consumer ../../../examples/mlp.cpp)
target_link_libraries(consumer PRIVATE rondo::rondo)
