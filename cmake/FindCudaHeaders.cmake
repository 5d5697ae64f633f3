# Cuda::Headers: cuda.h and nvrtc.h. The libraries are loaded at run time, so nothing is linked.
find_path(CudaHeaders_INCLUDE_DIR nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES include)
if(EXISTS "${CudaHeaders_INCLUDE_DIR}/cuda.h")
  file(STRINGS "${CudaHeaders_INCLUDE_DIR}/cuda.h" line REGEX "^#define CUDA_VERSION ")
  string(REGEX MATCH "[0-9]+" number "${line}")
  math(EXPR major "${number} / 1000")
  math(EXPR minor "${number} % 1000 / 10")
  set(CudaHeaders_VERSION ${major}.${minor})
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(CudaHeaders REQUIRED_VARS CudaHeaders_INCLUDE_DIR CudaHeaders_VERSION
                                  VERSION_VAR CudaHeaders_VERSION)
if(CudaHeaders_FOUND AND NOT TARGET Cuda::Headers)
  add_library(Cuda::Headers INTERFACE IMPORTED GLOBAL)
  target_include_directories(Cuda::Headers INTERFACE ${CudaHeaders_INCLUDE_DIR})
endif()
