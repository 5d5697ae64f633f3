rondo_test(gpu_backend rondo_tensor)
