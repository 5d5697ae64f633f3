rondo_layer(tensor rondo_runtime)
