rondo_test(cpu rondo_cpu)
