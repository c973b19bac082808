find_package(CURL REQUIRED GLOBAL)

add_library(echelon_cluster STATIC
  planning/cluster_planner.cpp planning/plan_choice.cpp planning/plan_review.cpp planning/reported_job.cpp
  agent.cpp clock_orders.cpp coordinator.cpp coordinator_clock.cpp election.cpp etcd.cpp http.cpp job_folders.cpp
  live_power.cpp plan_parts.cpp plan_store.cpp power_agent.cpp power_messages.cpp publisher.cpp service.cpp term.cpp
  watch_cache.cpp)
target_link_libraries(echelon_cluster PUBLIC echelon_plugin_parts echelon_power PRIVATE CURL::libcurl ZLIB::ZLIB)
