rondo_layer(tools rondo_tensor)
# These are slow to optimise, and take no measurable time to run.
set_source_files_properties(recipes.cpp standard_set.cpp tuner.cpp PROPERTIES COMPILE_OPTIONS -O0)
