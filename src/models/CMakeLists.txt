rondo_layer(models rondo_nn rondo_io nlohmann_json::nlohmann_json)
