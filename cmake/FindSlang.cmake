# Finds the Slang compiler, which is loaded at run time and so never linked. Defines:
#   Slang::Headers  the include path
#   Slang_LIBRARY   the shared library, under its versioned name
find_path(Slang_INCLUDE_DIR slang.h PATH_SUFFIXES slang shader-slang slangpy/include)

if(Slang_INCLUDE_DIR AND NOT Slang_LIBRARY)
  # The library in Slang's wheel has no unversioned link, so find_library cannot see it.
  file(GLOB slang_libraries "${Slang_INCLUDE_DIR}/../lib/libslang-compiler.*"
       "${Slang_INCLUDE_DIR}/../libslang-compiler.*")
  if(slang_libraries)
    list(SORT slang_libraries COMPARE NATURAL)
    list(GET slang_libraries -1 slang_library)
  else()
    find_library(slang_library slang-compiler NO_CACHE)
  endif()
  if(slang_library)
    file(REAL_PATH "${slang_library}" slang_library)
    set(Slang_LIBRARY "${slang_library}" CACHE FILEPATH "The Slang compiler's shared library")
  endif()
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(
  Slang
  REQUIRED_VARS Slang_LIBRARY Slang_INCLUDE_DIR
  REASON_FAILURE_MESSAGE "Run make, which installs Slang, or add an installed Slang to CMAKE_PREFIX_PATH.")

if(Slang_FOUND AND NOT TARGET Slang::Headers)
  add_library(Slang::Headers INTERFACE IMPORTED)
  target_include_directories(Slang::Headers INTERFACE "${Slang_INCLUDE_DIR}")
endif()
