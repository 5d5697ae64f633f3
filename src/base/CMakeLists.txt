rondo_layer(base fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
# A fused multiply-add would round some weights differently from ggml.
set_source_files_properties(formats.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
