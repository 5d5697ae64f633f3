rondo_layer(generate rondo_models rondo_text)
