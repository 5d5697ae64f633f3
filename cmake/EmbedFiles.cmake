# rondo_embed_files(TARGET FUNCTION FOLDER PATTERN...) adds to TARGET the definition of
#
#   rondo::server::EmbeddedFiles rondo::server::FUNCTION();
#
# which lists the files below FOLDER that match a pattern, by their paths within it. This file is also the script that
# writes the definition.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(rondo_embed_files target function folder)
    list(TRANSFORM ARGN PREPEND ${folder}/ OUTPUT_VARIABLE patterns)
    file(GLOB_RECURSE paths CONFIGURE_DEPENDS ${patterns})
    set(stem ${CMAKE_CURRENT_BINARY_DIR}/embedded/${function})
    # Rewritten only when the list changes, so that removing a file also rebuilds the target.
    file(CONFIGURE OUTPUT ${stem}.txt CONTENT "${paths}")
    add_custom_command(
      OUTPUT ${stem}.cpp
      COMMAND ${CMAKE_COMMAND} -DFUNCTION=${function} -DFOLDER=${folder} -DSTEM=${stem} -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${paths} ${stem}.txt ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      COMMENT "Embedding ${function}"
      VERBATIM)
    target_sources(${target} PRIVATE ${stem}.cpp)
  endfunction()
  return()
endif()

file(READ "${STEM}.txt" paths)
string(STRIP "${paths}" paths)
set(files "")
foreach(path IN LISTS paths)
  cmake_path(RELATIVE_PATH path BASE_DIRECTORY "${FOLDER}" OUTPUT_VARIABLE name)
  file(SIZE "${path}" size)
  file(READ "${path}" bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND files "{\"${name}\", {\"${bytes}\", ${size}}},\n")
endforeach()
file(WRITE "${STEM}.cpp" "#include \"server/http/embedded_files.h\"

namespace rondo::server {
EmbeddedFiles ${FUNCTION}() {
return {
${files}};
}
}
")
