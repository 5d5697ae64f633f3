rondo_test(runtime rondo_tensor)
