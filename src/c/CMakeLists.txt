add_library(rondo_c SHARED rondo_c.cpp)
add_library(rondo::rondo_c ALIAS rondo_c)
set_target_properties(rondo_c PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_include_directories(rondo_c PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                          $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(rondo_c PRIVATE rondo_generate $<BUILD_INTERFACE:rondo_warnings>)
target_link_options(rondo_c PRIVATE LINKER:--exclude-libs,ALL)
