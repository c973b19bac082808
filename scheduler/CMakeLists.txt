# What the plugin links. It must not depend on any shared library.
add_library(echelon_core STATIC
  base/fmt_runtime.cpp base/input_file.cpp base/text.cpp base/units.cpp
  job/transfer_kind.cpp
  gate/gate.cpp gate/link_estimate.cpp gate/urgency.cpp
  plan/plan_file.cpp plan/plan_matcher.cpp)
target_link_libraries(echelon_core PRIVATE nlohmann_json::nlohmann_json)

add_library(echelon_scheduler STATIC
  topology/topology.cpp
  job/job_graph.cpp job/pipeline.cpp
  plan/echelon_flow.cpp plan/planner.cpp plan/timeline.cpp
  scenario/described_job.cpp scenario/explicit_job.cpp scenario/scenario.cpp
  scenario/topology_reader.cpp scenario/yaml_field.cpp)
target_link_libraries(echelon_scheduler PUBLIC echelon_core Boost::headers PRIVATE yaml-cpp)
