rondo_layer(graph rondo_base)
