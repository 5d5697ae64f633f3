rondo_layer(models rondo_nn rondo_io rondo_text nlohmann_json::nlohmann_json)
