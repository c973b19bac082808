# What the plugin links. It must not depend on any shared library.
add_library(echelon_scheduler STATIC
  operation/operation.cpp operation/priority.cpp operation/transfer_kind.cpp
  gate/gate.cpp gate/link_rate.cpp gate/registry.cpp
  paths/nic_paths.cpp paths/path_chooser.cpp paths/path_set.cpp paths/spread_trial.cpp
  plan/plan_file.cpp plan/plan_follower.cpp plan/plan_matcher.cpp plan/time_slots.cpp
  learn/block_comparison.cpp learn/cursor.cpp learn/evidence.cpp learn/learner.cpp learn/paired_gain.cpp
  learn/path_check.cpp learn/period.cpp learn/recording.cpp learn/schedule.cpp learn/tail_estimator.cpp
  learn/votes.cpp
  policy/decision.cpp policy/rule.cpp
  messages/report.cpp)
target_link_libraries(echelon_scheduler PUBLIC echelon_base
  PRIVATE $<BUILD_INTERFACE:Boost::headers> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_include_directories(echelon_scheduler SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

# policy/rules/NAME.cpp defines the function NAME. Users spell it with hyphens.
function(add_rule name)
  string(REPLACE _ - spelled ${name})
  target_sources(echelon_scheduler PRIVATE policy/rules/${name}.cpp)
  set_property(GLOBAL APPEND_STRING PROPERTY echelon_rules "RULE(${name},\"${spelled}\")")
endfunction()
add_rule(smallest_first)

get_property(rules GLOBAL PROPERTY echelon_rules)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/scheduler/policy/rule_list.h CONTENT "#define ECHELON_RULES ${rules}\n")
target_include_directories(echelon_scheduler PRIVATE ${PROJECT_BINARY_DIR}/generated)
