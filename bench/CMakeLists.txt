# Plays NCCL's part on host memory. It reaches the plugin only through the built library.
add_library(echelon_driver STATIC
  driver/bootstrap.cpp driver/collective.cpp driver/communicator.cpp driver/elements.cpp driver/job_player.cpp
  driver/launcher.cpp driver/nccl_conf.cpp driver/net.cpp driver/plugin_library.cpp driver/profiler.cpp
  driver/rendezvous.cpp driver/sweep.cpp)
target_link_libraries(echelon_driver PUBLIC echelon_plugin_parts echelon_workload)
add_dependencies(echelon_driver nccl-net-echelon)

if(NOT ECHELON_TESTS)
  return()
endif()

find_library(SIMGRID_LIBRARY simgrid)
if(SIMGRID_LIBRARY)
  add_executable(simgrid-peer EXCLUDE_FROM_ALL simgrid_peer.cpp)
  target_link_libraries(simgrid-peer PRIVATE ${SIMGRID_LIBRARY})
endif()

add_executable(tagging-cost EXCLUDE_FROM_ALL tagging_cost.cpp)
target_link_libraries(tagging-cost PRIVATE echelon_plugin_parts)

add_executable(arriving-jobs EXCLUDE_FROM_ALL arriving_jobs.cpp)
target_link_libraries(arriving-jobs PRIVATE echelon_cluster)

add_executable(simulated-recordings EXCLUDE_FROM_ALL simulated_recordings.cpp)
target_link_libraries(simulated-recordings PRIVATE echelon_sim)

add_executable(gate-load EXCLUDE_FROM_ALL gate_load.cpp)
target_link_libraries(gate-load PRIVATE echelon_plugin_parts virtual_nic nlohmann_json::nlohmann_json)

add_executable(soak-load EXCLUDE_FROM_ALL soak_load.cpp)
target_link_libraries(soak-load PRIVATE plugin_harness)
