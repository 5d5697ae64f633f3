rondo_layer(runtime rondo_plan rondo_cpu rondo_gpu)
