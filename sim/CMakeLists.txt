pkg_check_modules(CMINPACK REQUIRED IMPORTED_TARGET GLOBAL cminpack)
find_package(simdjson REQUIRED GLOBAL)
find_package(ZLIB REQUIRED GLOBAL)

add_library(echelon_sim STATIC
  network/flow_solver.cpp network/fluid_gates.cpp network/network.cpp network/water_filling.cpp
  collectives/collectives.cpp collectives/spread_routes.cpp collectives/traffic_builder.cpp
  engine/coflow_ranker.cpp engine/engine.cpp engine/gain.cpp engine/job_run.cpp engine/late_receives.cpp
  engine/model.cpp engine/shared_gpus.cpp engine/transfers.cpp engine/trial.cpp
  search/ceiling.cpp search/evolution.cpp search/fixed_rules.cpp search/group_search.cpp search/judge.cpp
  search/knobs.cpp search/linear_program.cpp search/plan_search.cpp search/shortlist.cpp
  cluster/cluster_planner.cpp cluster/directed_job.cpp cluster/directive_moves.cpp cluster/directive_search.cpp
  cluster/reported_job.cpp
  compare/comparison.cpp compare/findings.cpp compare/history.cpp compare/learned_order.cpp
  compare/lone_operation.cpp compare/verdict.cpp
  compute/clock_curve.cpp compute/estimate.cpp compute/gpu.cpp compute/gpu_calibration.cpp compute/gpu_catalogue.cpp
  compute/layer_work.cpp
  power/capped_run.cpp power/cluster_power.cpp power/csv_rows.cpp power/energy.cpp power/heat.cpp power/limit_curves.cpp
  power/power_controller.cpp power/slack_clocks.cpp power/slots.cpp power/telemetry.cpp
  calibrate/calibration.cpp calibrate/gpu_fit.cpp calibrate/least_squares.cpp calibrate/log_placement.cpp
  calibrate/nccl_json.cpp calibrate/nccl_log.cpp calibrate/nccl_rows.cpp calibrate/nccl_text.cpp calibrate/tuning.cpp
  report/calibration_report.cpp report/comparison_json.cpp report/comparison_text.cpp report/exports.cpp report/html_page.cpp
  report/energy_report.cpp report/gpu_fit_report.cpp report/power_lines.cpp report/power_report.cpp
  report/plan_report.cpp report/table.cpp report/topology_report.cpp report/trace_report.cpp)
target_link_libraries(echelon_sim PUBLIC echelon_scheduler echelon_trace Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::CMINPACK)

add_library(echelon_trace STATIC
  trace/aicb_calls.cpp trace/aicb_file.cpp trace/aicb_job.cpp trace/aicb_passes.cpp
  trace/alltoall_splits.cpp trace/astra_policy.cpp
  trace/chakra_file.cpp trace/chakra_order.cpp trace/chakra_program.cpp trace/group_file.cpp
  trace/coflow_benchmark.cpp trace/recording_laps.cpp trace/recording_marks.cpp trace/recording_program.cpp
  trace/recordings.cpp
  trace/kineto_calls.cpp trace/kineto_file.cpp trace/kineto_program.cpp trace/kineto_waits.cpp
  trace/alignment.cpp trace/clocks.cpp trace/job_size.cpp trace/matching.cpp trace/packed_file.cpp trace/rank_files.cpp
  trace/rank_groups.cpp trace/rank_program.cpp trace/running_order.cpp trace/stitch.cpp trace/trace.cpp
  trace/trace_files.cpp)
target_link_libraries(echelon_trace PUBLIC echelon_scheduler
  PRIVATE nlohmann_json::nlohmann_json simdjson::simdjson Threads::Threads ZLIB::ZLIB)
target_include_directories(echelon_trace SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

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
read_page_part(page_html page.html)
read_page_part(page_css page.css)
read_page_part(page_js text.js chart.js charts.js power.js)
configure_file(report/page/page_parts.h.in ${PROJECT_BINARY_DIR}/generated/sim/report/page_parts.h @ONLY)
target_include_directories(echelon_sim PRIVATE ${PROJECT_BINARY_DIR}/generated)
