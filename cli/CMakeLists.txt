find_package(CLI11 REQUIRED GLOBAL)
find_package(CURL REQUIRED GLOBAL)

add_library(echelon_etcd STATIC cluster/etcd.cpp cluster/http.cpp cluster/service.cpp)
target_link_libraries(echelon_etcd PUBLIC echelon_core nlohmann_json::nlohmann_json PRIVATE CURL::libcurl)

add_executable(echelon
  bench_command.cpp bench_report.cpp calibrate_command.cpp demo_command.cpp large_allocations.cpp locations.cpp
  plan_command.cpp power_command.cpp progress_bar.cpp scenario_input.cpp sim_command.cpp sweep.cpp top_command.cpp
  workload_input.cpp
  cluster/agent.cpp cluster/candidacy.cpp cluster/coordinator.cpp cluster/job_folders.cpp cluster/live_power.cpp
  cluster/clock_orders.cpp cluster/mirror.cpp cluster/power_messages.cpp cluster/publisher.cpp cluster/steward.cpp
  doctor/conf_checks.cpp doctor/doctor_command.cpp doctor/host_checks.cpp doctor/nccl_checks.cpp
  doctor/plugin_checks.cpp
  flags/cluster_flags.cpp flags/completion.cpp flags/host_flags.cpp flags/main.cpp flags/shared_flags.cpp
  flags/simulator_flags.cpp
  gpu/clock_locks.cpp gpu/gpu_numbers.cpp gpu/nvml.cpp gpu/telemetry_command.cpp)
target_link_libraries(echelon PRIVATE echelon_driver echelon_etcd echelon_sim CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(flags/main.cpp PROPERTIES COMPILE_DEFINITIONS ECHELON_VERSION="${PROJECT_VERSION}")
file(RELATIVE_PATH data ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/echelon)
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(SOURCE locations.cpp PROPERTY COMPILE_DEFINITIONS
  ECHELON_INSTALLED_DATA="${data}" ECHELON_INSTALLED_LIBRARIES="${libraries}" ECHELON_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
# Inlined, its operators would look mismatched to GCC.
set_source_files_properties(large_allocations.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
