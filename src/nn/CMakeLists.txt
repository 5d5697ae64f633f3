rondo_layer(nn rondo_tensor)
