rondo_test(plan rondo_tensor)
