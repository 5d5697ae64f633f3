rondo_test(server rondo_server)
