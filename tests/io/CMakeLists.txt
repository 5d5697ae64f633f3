rondo_test(io rondo_io)

add_executable(io_probe probe/io_probe.cpp)
target_link_libraries(io_probe PRIVATE rondo_io rondo_warnings)
