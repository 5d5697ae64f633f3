rondo_layer(sphere rondo_tensor)
