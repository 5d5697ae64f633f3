rondo_test(generate rondo_generate tiny_model)
