rondo_test(sphere rondo_sphere)

add_executable(language_probe probe/language_probe.cpp)
target_compile_options(language_probe PRIVATE -O0)
target_link_libraries(language_probe PRIVATE rondo_sphere rondo_warnings)
target_compile_definitions(test_sphere PRIVATE RONDO_SPHERE_EXAMPLES="${PROJECT_SOURCE_DIR}/examples/sphere")
