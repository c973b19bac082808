# Gives echelon::hints and, to a C++ project that has yaml-cpp, echelon::scheduler.
if(CMAKE_CXX_COMPILER_LOADED)
  find_package(yaml-cpp QUIET)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/echelon-targets.cmake)
