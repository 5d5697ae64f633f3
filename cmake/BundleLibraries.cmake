# At install time: copies the shared libraries of the files in `linked`, with the notices of their Debian packages.
file(GET_RUNTIME_DEPENDENCIES ${linked} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
set(root $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})
file(MAKE_DIRECTORY ${root}/lib ${root}/share/licenses)

function(copy_licence name package)
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${root}/share/licenses/${package}.txt)
  else()
    message(WARNING "Found no licence for ${name}. Add it to share/licenses before passing the bundle on.")
  endif()
endfunction()

foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${root}/lib/${name})
  execute_process(COMMAND dpkg-query --search */${name} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  copy_licence(${name} "${package}")
endforeach()

# These are compiled in from their headers. So is Boost, whose licence asks for no notice with machine code.
copy_licence(CLI11 libcli11-dev)
copy_licence(Highway libhwy-dev)
copy_licence(nlohmann/json nlohmann-json3-dev)
copy_licence(stb libstb-dev)
copy_licence(volk libvulkan-volk-dev)
