# Finds what scripts/setup installed, and the tools that only make builds quicker.

if(NOT "$ENV{RONDO_TOOLS_DIR}" STREQUAL "")
  list(APPEND CMAKE_PREFIX_PATH "$ENV{RONDO_TOOLS_DIR}/slang")
elseif(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
  list(APPEND CMAKE_PREFIX_PATH "$ENV{XDG_CACHE_HOME}/rondo/tools/slang")
else()
  list(APPEND CMAKE_PREFIX_PATH "$ENV{HOME}/.cache/rondo/tools/slang")
endif()

if(PROJECT_IS_TOP_LEVEL)
  find_program(CCACHE_PROGRAM ccache)
  if(CCACHE_PROGRAM AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
  endif()

  include(CheckLinkerFlag)
  check_linker_flag(CXX -fuse-ld=mold RONDO_HAVE_MOLD)
  if(RONDO_HAVE_MOLD AND NOT CMAKE_EXE_LINKER_FLAGS MATCHES "-fuse-ld=")
    add_link_options(-fuse-ld=mold)
  endif()
endif()
