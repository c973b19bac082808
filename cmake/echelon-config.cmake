# Gives echelon::hints and, to a C++ project that has simdjson, yaml-cpp and zlib, echelon::scheduler.
if(CMAKE_CXX_COMPILER_LOADED)
  foreach(package simdjson Threads yaml-cpp ZLIB)
    find_package(${package} QUIET)
  endforeach()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/echelon-targets.cmake)
