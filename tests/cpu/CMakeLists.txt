rondo_test(cpu rondo_cpu)

# The device tests use only the best instruction set. Highway emulates many operations on the baseline.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_test(NAME cpu_baseline COMMAND test_devices --gtest_filter=Elementwise.*/cpu:Rows.*/cpu:Sphere.*/cpu)
  set_tests_properties(cpu_baseline PROPERTIES ENVIRONMENT RONDO_CPU=ssse3)
endif()
