pkg_check_modules(CMINPACK REQUIRED IMPORTED_TARGET GLOBAL cminpack)

add_library(echelon_sim STATIC
  policy/coflow_order.cpp policy/crux.cpp policy/policy.cpp
  network/flow_solver.cpp network/fluid_gates.cpp network/fluid_network.cpp network/water_filling.cpp
  collectives/collectives.cpp collectives/spread_routes.cpp collectives/traffic_builder.cpp
  packet/channel.cpp packet/hosts.cpp packet/lane.cpp packet/nics.cpp packet/packet_network.cpp packet/queue_pair.cpp
  packet/routes.cpp packet/switches.cpp
  engine/coflow_ranker.cpp engine/engine.cpp engine/gain.cpp engine/job_run.cpp engine/late_receives.cpp
  engine/job_learners.cpp engine/model.cpp engine/shared_gpus.cpp engine/transfers.cpp engine/trial.cpp
  search/ceiling.cpp search/evaluator.cpp search/evolution.cpp search/fixed_rules.cpp search/group_search.cpp
  search/linear_program.cpp search/parameters.cpp search/plan_search.cpp search/shortlist.cpp
  compare/comparison.cpp compare/findings.cpp compare/history.cpp compare/learned_order.cpp compare/lone_operation.cpp
  compare/verdict.cpp
  advice/advice.cpp advice/job_remedies.cpp advice/network_remedies.cpp
  stream/gpu_pool.cpp stream/running_jobs.cpp stream/stream.cpp
  calibrate/calibration.cpp calibrate/gpu_fit.cpp calibrate/least_squares.cpp calibrate/limit_curves.cpp
  calibrate/log_placement.cpp calibrate/nccl_json.cpp calibrate/nccl_log.cpp calibrate/nccl_rows.cpp
  calibrate/nccl_text.cpp calibrate/tuning.cpp
  diagnose/diagnosis.cpp diagnose/hang.cpp diagnose/late_ranks.cpp diagnose/recorded_job.cpp diagnose/slow_links.cpp
  report/calibration_report.cpp report/comparison_json.cpp report/comparison_text.cpp report/completion_times.cpp
  report/congestion.cpp report/diagnosis_report.cpp report/exports.cpp report/gpu_fit_report.cpp
  report/html_page.cpp report/page.cpp report/plan_report.cpp
  report/stream_report.cpp report/sweep_report.cpp report/table.cpp report/topology_report.cpp report/trace_report.cpp)
target_link_libraries(echelon_sim PUBLIC echelon_workload nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE PkgConfig::CMINPACK)

# The report's page is compiled in, so that the command needs no files beside it.
function(read_page_part variable)
  set(whole "")
  foreach(name IN LISTS ARGN)
    file(READ report/page/${name} part)
    string(APPEND whole "${part}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page/${name})
  endforeach()
  set(${variable} "${whole}" PARENT_SCOPE)
endfunction()
read_page_part(frame_html frame.html)
read_page_part(page_html page.html)
read_page_part(page_css page.css)
read_page_part(document_html document.html)
read_page_part(common_js common.js plot.js)
read_page_part(document_js document.js)
read_page_part(page_js text.js completions.js)
read_page_part(timelines_js chart.js charts.js congestion.js power.js)
configure_file(report/page/page_parts.h.in ${PROJECT_BINARY_DIR}/generated/sim/report/page_parts.h @ONLY)
target_include_directories(echelon_sim PRIVATE ${PROJECT_BINARY_DIR}/generated)
