rondo_test(gpu rondo_gpu)
