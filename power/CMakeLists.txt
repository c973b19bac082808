add_library(echelon_power STATIC
  nvml/clock_locks.cpp nvml/gpu_numbers.cpp nvml/nvml.cpp
  model/capped_run.cpp model/cluster_power.cpp model/energy.cpp model/heat.cpp model/power_controller.cpp
  model/slack_clocks.cpp model/slots.cpp model/telemetry.cpp
  report/energy_report.cpp report/power_lines.cpp report/power_report.cpp)
target_link_libraries(echelon_power PUBLIC echelon_sim ${CMAKE_DL_LIBS})
