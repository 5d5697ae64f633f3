rondo_test(base rondo_base)
