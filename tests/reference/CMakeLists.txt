file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(rondo_reference STATIC ${sources})
target_include_directories(rondo_reference PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(rondo_reference PUBLIC rondo_plan PRIVATE rondo_warnings)
