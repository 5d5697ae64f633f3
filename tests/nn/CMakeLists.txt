rondo_test(nn rondo_nn)
