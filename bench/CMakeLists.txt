find_library(SIMGRID_LIBRARY simgrid)
if(SIMGRID_LIBRARY)
  add_executable(simgrid-peer EXCLUDE_FROM_ALL simgrid_peer.cpp)
  target_link_libraries(simgrid-peer PRIVATE ${SIMGRID_LIBRARY})
endif()

add_executable(tagging-cost EXCLUDE_FROM_ALL tagging_cost.cpp)
target_link_libraries(tagging-cost PRIVATE echelon_plugin_parts)

add_executable(arriving-jobs EXCLUDE_FROM_ALL arriving_jobs.cpp)
target_link_libraries(arriving-jobs PRIVATE echelon_etcd echelon_sim)

add_executable(gate-load EXCLUDE_FROM_ALL gate_load.cpp)
target_link_libraries(gate-load PRIVATE echelon_plugin_parts virtual_nic nlohmann_json::nlohmann_json)

add_executable(soak-load EXCLUDE_FROM_ALL soak_load.cpp)
target_link_libraries(soak-load PRIVATE plugin_harness)
