# cmake -DFOLDER=... -DOUTPUT=... -P EmbedKernels.cmake
# Writes the definition of gpu::kernel_library(), which holds every Slang module in FOLDER.
file(GLOB paths "${FOLDER}/*.slang")
set(modules "")
foreach(path IN LISTS paths)
  cmake_path(GET path STEM name)
  file(READ "${path}" text)
  string(APPEND modules "{\"${name}\", R\"slang(${text})slang\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"gpu/compiler.h\"

std::vector<rondo::gpu::KernelSource> rondo::gpu::kernel_library() {
return {
${modules}};
}
")
