rondo_test(nn rondo_nn)

add_executable(nn_probe probe/nn_probe.cpp)
target_compile_options(nn_probe PRIVATE -O0)
target_link_libraries(nn_probe PRIVATE rondo_nn rondo_warnings)
