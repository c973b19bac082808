find_package(GTest REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf)

add_library(standin_nvml SHARED standin/nvml.cpp)
set_target_properties(standin_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/standin)

add_library(standin STATIC
  standin/cuda.cpp standin/debug_info.cpp standin/device_abi.cpp standin/fifo.cpp standin/kernel.cpp
  standin/nccl.cpp standin/program.cpp)
target_link_libraries(standin PUBLIC PkgConfig::ELFUTILS Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(standin/nccl.cpp PROPERTIES
  COMPILE_DEFINITIONS ECHELON_STANDIN_NVML="$<TARGET_FILE:standin_nvml>")
add_dependencies(standin standin_nvml)

add_executable(nccl-rig rig/checks.cpp rig/main.cpp rig/overtake.cpp rig/player.cpp rig/rank.cpp)
target_link_libraries(nccl-rig PRIVATE standin echelon_driver CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(rig/player.cpp PROPERTIES
  COMPILE_DEFINITIONS ECHELON_TOPOLOGIES="${PROJECT_SOURCE_DIR}/topologies")
