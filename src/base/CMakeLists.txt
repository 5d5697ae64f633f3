rondo_layer(base fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
