if(NOT TARGET Cuda::Headers)
  message(STATUS "Skipping the CUDA tests: this build has no CUDA back end")
  return()
endif()

add_library(mock_cuda SHARED mock/mock_cuda.cpp)
target_compile_options(mock_cuda PRIVATE -O0)
target_link_libraries(mock_cuda PRIVATE Cuda::Headers)

rondo_test(cuda rondo_tensor mock_cuda)
target_compile_definitions(test_cuda PRIVATE MOCK_CUDA_PATH="$<TARGET_FILE:mock_cuda>")
