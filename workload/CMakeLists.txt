find_package(simdjson REQUIRED GLOBAL)
find_package(yaml-cpp REQUIRED GLOBAL)
find_package(ZLIB REQUIRED GLOBAL)
set(libraries simdjson::simdjson yaml-cpp Threads::Threads ZLIB::ZLIB)

# The sanitized tests are the plugin's, and use this only to make their plans, so they take a plain build's.
if(ECHELON_PLAIN_BUILD)
  add_library(echelon_workload STATIC IMPORTED GLOBAL)
  set_target_properties(echelon_workload PROPERTIES IMPORTED_LOCATION ${ECHELON_PLAIN_BUILD}/workload/libechelon_workload.a)
  target_link_libraries(echelon_workload INTERFACE echelon_scheduler Boost::headers ${libraries})
  return()
endif()

add_library(echelon_workload STATIC
  yaml/yaml_field.cpp
  topology/generators.cpp topology/router.cpp topology/topology.cpp
  job/data_parallel.cpp job/job_graph.cpp job/lanes.cpp job/model_shape.cpp job/multigrid.cpp job/pass_writer.cpp
  job/pipeline_schedule.cpp job/stage_writer.cpp job/training.cpp job/training_graph.cpp
  timeline/echelon_flow.cpp timeline/job_order.cpp timeline/planner.cpp timeline/timeline.cpp
  formats/astra_topology.cpp formats/host_list.cpp formats/hugging_face.cpp formats/ib_fabric.cpp
  formats/ibnetdiscover.cpp formats/known_formats.cpp formats/model_config.cpp formats/model_families.cpp
  formats/simai_topology.cpp formats/slurm_conf.cpp formats/slurm_tree.cpp formats/slurm_yaml.cpp
  formats/terminal_text.cpp
  compute/clock_curve.cpp compute/estimate.cpp compute/gpu.cpp compute/gpu_calibration.cpp compute/gpu_catalogue.cpp
  compute/layer_work.cpp
  trace/aicb_calls.cpp trace/aicb_file.cpp trace/aicb_job.cpp trace/aicb_passes.cpp trace/alignment.cpp
  trace/alltoall_splits.cpp trace/astra_policy.cpp trace/chakra_file.cpp trace/chakra_order.cpp
  trace/chakra_program.cpp trace/clocks.cpp trace/coflow_benchmark.cpp trace/group_file.cpp trace/job_size.cpp
  trace/kineto_calls.cpp trace/kineto_file.cpp trace/kineto_program.cpp trace/kineto_waits.cpp trace/matching.cpp
  trace/packed_file.cpp trace/rank_files.cpp trace/rank_groups.cpp trace/rank_program.cpp trace/recorded_iteration.cpp
  trace/recording_marks.cpp trace/recording_program.cpp trace/recordings.cpp trace/running_order.cpp trace/stitch.cpp
  trace/trace.cpp trace/trace_files.cpp
  scenario/conditions.cpp scenario/described_job.cpp scenario/described_layout.cpp scenario/explicit_job.cpp
  scenario/fabric_reader.cpp
  scenario/generated_topology.cpp scenario/model_reader.cpp scenario/placement.cpp scenario/scenario.cpp
  scenario/settings.cpp scenario/topology_reader.cpp scenario/topology_writer.cpp)
target_link_libraries(echelon_workload PUBLIC echelon_scheduler $<BUILD_INTERFACE:Boost::headers>
  PRIVATE ${libraries} $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_include_directories(echelon_workload SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
