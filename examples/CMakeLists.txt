# Each example checks its own result, so it is a test too.
foreach(example classifier mlp reaction_diffusion)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE rondo_nn rondo_warnings)
  add_test(NAME example_${example} COMMAND ${example})
endforeach()
