rondo_test(tensor rondo_tensor)
