rondo_layer(base fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
# -O2 leaves the loops over plain types scalar. A fused multiply-add would round some weights differently from ggml.
set_source_files_properties(formats.cpp PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=off")
