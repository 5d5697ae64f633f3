rondo_layer(sphere rondo_saved rondo_text)

# Headers only. stb is compiled in, and libnetcdf is loaded on first use, since it brings HDF5 and curl with it.
find_path(NETCDF_INCLUDE_DIR netcdf.h REQUIRED)
find_path(STB_INCLUDE_DIR stb_truetype.h PATH_SUFFIXES stb REQUIRED)
target_include_directories(rondo_sphere SYSTEM PRIVATE ${NETCDF_INCLUDE_DIR} ${STB_INCLUDE_DIR})
target_link_libraries(rondo_sphere PRIVATE PkgConfig::xxhash)

# The typeface of pictures, as lists of bytes.
foreach(font IN ITEMS Inter-Regular Inter-SemiBold)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS output/fonts/${font}.otf)
  file(READ output/fonts/${font}.otf bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${bytes})
  file(CONFIGURE OUTPUT fonts/${font}.inc CONTENT ${bytes})
endforeach()
target_include_directories(rondo_sphere PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
