rondo_test(graph rondo_graph)
