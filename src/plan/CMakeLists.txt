rondo_layer(plan rondo_graph)
