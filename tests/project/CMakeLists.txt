list(JOIN RONDO_LAYERS "," layers)
add_test(NAME layers COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DLAYERS=${layers}
                             -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)
add_test(NAME package COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/package
                              -DGENERATOR=${CMAKE_GENERATOR} -DCOMPILER=${CMAKE_CXX_COMPILER}
                              -P ${CMAKE_CURRENT_SOURCE_DIR}/package.cmake)
set_tests_properties(layers package PROPERTIES LABELS project)
