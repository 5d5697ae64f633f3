rondo_layer(generate rondo_models rondo_text nlohmann_json::nlohmann_json)
