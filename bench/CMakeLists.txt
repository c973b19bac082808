find_library(SIMGRID_LIBRARY simgrid)
if(SIMGRID_LIBRARY)
  add_executable(simgrid-peer EXCLUDE_FROM_ALL simgrid_peer.cpp)
  target_link_libraries(simgrid-peer PRIVATE ${SIMGRID_LIBRARY})
endif()

add_executable(tagging-cost tagging_cost.cpp)
target_link_libraries(tagging-cost PRIVATE echelon_plugin_parts)

add_executable(arriving-jobs arriving_jobs.cpp)
target_link_libraries(arriving-jobs PRIVATE echelon_etcd echelon_sim)
