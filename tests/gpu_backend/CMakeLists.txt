rondo_test(gpu_backend rondo_tensor)
if(TARGET Cuda::Headers)
  target_compile_definitions(test_gpu_backend PRIVATE RONDO_HAS_CUDA)
endif()
