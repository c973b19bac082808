add_library(echelon_etcd STATIC cluster/etcd.cpp cluster/http.cpp cluster/service.cpp)
target_link_libraries(echelon_etcd PUBLIC echelon_core nlohmann_json::nlohmann_json PRIVATE CURL::libcurl)

add_executable(echelon main.cpp bench_command.cpp bench_report.cpp calibrate_command.cpp demo_command.cpp
  large_allocations.cpp locations.cpp plan_command.cpp progress_bar.cpp scenario_input.cpp sim_command.cpp
  top_command.cpp workload_input.cpp
  cluster/agent.cpp cluster/candidacy.cpp cluster/coordinator.cpp cluster/job_folders.cpp cluster/mirror.cpp
  cluster/publisher.cpp)
target_link_libraries(echelon PRIVATE echelon_driver echelon_etcd echelon_sim CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS ECHELON_VERSION="${PROJECT_VERSION}")
set_source_files_properties(locations.cpp PROPERTIES COMPILE_DEFINITIONS ECHELON_DATA_FOLDER="${PROJECT_SOURCE_DIR}")
# Inlined, its operators would look mismatched to GCC.
set_source_files_properties(large_allocations.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
