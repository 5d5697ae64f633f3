add_library(tiny_model STATIC tiny/limited_cpu.cpp tiny/tiny_model.cpp)
target_include_directories(tiny_model PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(tiny_model PRIVATE -O0)
target_link_libraries(tiny_model PUBLIC rondo_models PRIVATE rondo_warnings GTest::gtest)

rondo_test(models tiny_model)
