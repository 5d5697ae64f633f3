rondo_layer(nn rondo_tensor rondo_io)
