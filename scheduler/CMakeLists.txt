# What the plugin links. It must not depend on any shared library.
add_library(echelon_core STATIC
  base/fmt_runtime.cpp base/input_file.cpp base/output_file.cpp base/text.cpp base/units.cpp
  cluster/coordinator_clock.cpp cluster/directive.cpp cluster/report.cpp job/transfer_kind.cpp
  gate/cadence.cpp gate/gate.cpp gate/link_rate.cpp gate/registry.cpp gate/urgency.cpp
  learn/ballot.cpp learn/evidence.cpp learn/follower.cpp learn/laps.cpp learn/learner.cpp learn/period.cpp
  learn/recording.cpp learn/schedule.cpp
  paths/nic_paths.cpp paths/path_chooser.cpp paths/path_set.cpp paths/spread_trial.cpp
  plan/plan_file.cpp plan/plan_matcher.cpp policy/rule.cpp)
target_link_libraries(echelon_core PRIVATE $<BUILD_INTERFACE:Boost::headers> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
add_dependencies(echelon_core folder_rules)
target_include_directories(echelon_core SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

# policy/rules/NAME.cpp defines the function NAME. Users spell it with hyphens.
function(add_rule name)
  string(REPLACE _ - spelled ${name})
  target_sources(echelon_core PRIVATE policy/rules/${name}.cpp)
  set_property(GLOBAL APPEND_STRING PROPERTY echelon_rules "RULE(${name},\"${spelled}\")")
endfunction()
add_rule(smallest_first)

get_property(rules GLOBAL PROPERTY echelon_rules)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/scheduler/policy/rule_list.h CONTENT "#define ECHELON_RULES ${rules}\n")
target_include_directories(echelon_core PRIVATE ${PROJECT_BINARY_DIR}/generated)

if(NOT ECHELON_COMMAND)
  return()
endif()
find_package(yaml-cpp REQUIRED GLOBAL)

# The sanitized tests are the plugin's, and use the rest only to make their plans, so they take a plain build's.
if(ECHELON_PLAIN_BUILD)
  add_library(echelon_scheduler STATIC IMPORTED GLOBAL)
  set_target_properties(echelon_scheduler PROPERTIES
    IMPORTED_LOCATION ${ECHELON_PLAIN_BUILD}/scheduler/libechelon_scheduler.a)
  target_link_libraries(echelon_scheduler INTERFACE echelon_core Boost::headers yaml-cpp)
  return()
endif()

add_library(echelon_scheduler STATIC
  base/text_lines.cpp
  formats/astra_topology.cpp formats/host_list.cpp formats/simai_topology.cpp formats/slurm_topology.cpp
  formats/hugging_face.cpp formats/model_config.cpp formats/model_families.cpp
  topology/generators.cpp topology/router.cpp topology/topology.cpp
  job/data_parallel.cpp job/job_graph.cpp job/lanes.cpp job/model_shape.cpp job/multigrid.cpp
  job/pipeline_schedule.cpp job/stage_writer.cpp job/training.cpp
  plan/echelon_flow.cpp plan/job_order.cpp plan/planner.cpp plan/timeline.cpp
  policy/coflow_order.cpp policy/crux.cpp policy/policy.cpp
  scenario/described_job.cpp scenario/explicit_job.cpp scenario/generated_topology.cpp scenario/placement.cpp
  scenario/scenario.cpp scenario/topology_reader.cpp scenario/topology_writer.cpp
  scenario/conditions.cpp scenario/model_reader.cpp scenario/yaml_field.cpp)
target_link_libraries(echelon_scheduler PUBLIC echelon_core $<BUILD_INTERFACE:Boost::headers>
  PRIVATE yaml-cpp $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
