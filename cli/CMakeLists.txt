find_package(CLI11 REQUIRED GLOBAL)

add_executable(echelon
  bench_command.cpp bench_comparison.cpp bench_page.cpp bench_report.cpp calibrate_command.cpp
  coordinator_command.cpp demo_command.cpp diagnose_command.cpp large_allocations.cpp locations.cpp plan_command.cpp
  power_command.cpp prediction.cpp progress_bar.cpp scenario_input.cpp sim_command.cpp sweep.cpp telemetry_command.cpp
  top_command.cpp workload_input.cpp
  doctor/conf_checks.cpp doctor/doctor_command.cpp doctor/host_checks.cpp doctor/nccl_checks.cpp
  doctor/plugin_checks.cpp
  flags/cluster_flags.cpp flags/completion.cpp flags/host_flags.cpp flags/main.cpp flags/shared_flags.cpp
  flags/simulator_flags.cpp)
target_link_libraries(echelon PRIVATE echelon_cluster echelon_driver CLI11::CLI11)
set_source_files_properties(flags/main.cpp PROPERTIES COMPILE_DEFINITIONS ECHELON_VERSION="${PROJECT_VERSION}")
file(RELATIVE_PATH data ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/echelon)
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(SOURCE locations.cpp PROPERTY COMPILE_DEFINITIONS
  ECHELON_INSTALLED_DATA="${data}" ECHELON_INSTALLED_LIBRARIES="${libraries}" ECHELON_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
# Inlined, its operators would look mismatched to GCC.
set_source_files_properties(large_allocations.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
