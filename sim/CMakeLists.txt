add_library(echelon_sim STATIC
  network/flow_solver.cpp network/fluid_gates.cpp network/network.cpp network/water_filling.cpp
  collectives/collectives.cpp collectives/traffic_builder.cpp
  engine/coflow_ranker.cpp engine/engine.cpp engine/gain.cpp engine/job_run.cpp engine/late_receives.cpp
  engine/model.cpp engine/transfers.cpp engine/trial.cpp
  search/ceiling.cpp search/fixed_rules.cpp search/evolution.cpp search/group_search.cpp search/knobs.cpp search/judge.cpp search/linear_program.cpp search/plan_search.cpp search/shortlist.cpp
  compare/comparison.cpp compare/findings.cpp compare/lone_operation.cpp compare/verdict.cpp
  report/comparison_json.cpp report/comparison_text.cpp report/plan_report.cpp report/table.cpp
  report/topology_report.cpp)
target_link_libraries(echelon_sim PUBLIC echelon_scheduler Threads::Threads PRIVATE nlohmann_json::nlohmann_json)
