rondo_test(jinja rondo_text)

add_executable(template_probe probe/template_probe.cpp)
target_link_libraries(template_probe PRIVATE rondo_text rondo_warnings)
