#pragma once

// Each command's options and entry point. The flags that fill them are declared in flags/.

#include <optional>
#include <string>
#include <vector>

#include "cluster/agent.h"

namespace echelon::cli {

/// What is taken where a file does not say.
struct AssumedFlags {
  std::optional<std::string> link_rate;
  std::optional<int> gpus_per_node;
  std::string oversubscription = "1";
};

struct GpuFlags {
  std::optional<std::string> gpu;
  std::vector<std::string> calibrations;
};

/// What `plan`, `sim`, `replay` and `power` share.
struct ScenarioFlags {
  std::string file;
  std::optional<std::string> topology;
  std::optional<int> ranks;
  AssumedFlags assumed;
  int classes = 1;
  std::string floor = "90%";
  double effort = 1;
  bool no_phases = false;
  std::optional<std::string> window;
  std::optional<std::string> overlap_slowdown;
  std::optional<std::string> jitter;
  std::optional<int> seed;
  GpuFlags gpus;
  std::optional<std::string> power_limit;
  std::string telemetry;
  bool drive = false;
};

struct PlanOptions {
  ScenarioFlags scenario;
  std::string output;
  std::optional<int> rank;
  bool all_rows = false;
  bool json = false;
};

struct SimOptions {
  ScenarioFlags scenario;
  std::vector<std::string> policies;
  std::string enforce = "plugin";
  int trials = 0;
  bool steer = false;
  std::string paths = "auto";
  std::string network = "flow";
  std::optional<int> warm_up;
  std::vector<std::string> sweeps;
  std::string html;
  std::string perfetto;
  std::string csv;
  bool no_advice = false;
  bool exact = false;
  bool only_summary = false;
  bool timing = false;
  bool all_rows = false;
  bool json = false;
};

struct TopoOptions {
  std::string topology;
  AssumedFlags assumed;
  int gpus = 0;
  bool json = false;
};

struct CalibrateOptions {
  std::vector<std::string> logs;
  std::string topology;
  AssumedFlags assumed;
  GpuFlags gpus;
  bool only_checks = false;
  bool afresh = false;
  std::optional<std::string> collective;
  std::optional<int> ranks;
  std::optional<int> hosts;
  std::string output;
  bool all_rows = false;
  bool json = false;
};

struct BenchOptions {
  std::string collective;
  std::optional<int> ranks;
  std::string least = "32M";
  std::string most = "32M";
  std::string step = "1M";
  std::size_t factor = 1;
  int iterations = 20;
  int warm_ups = 1;
  int operations_per_iteration = 1;
  int cycles = 1;
  int checks = 1;
  int average = 1;
  std::string type = "float";
  std::string reduction = "sum";
  int root = 0;
  std::string background;
  std::string background_size = "32M";
  bool compare = false;
  int rounds = 5;
  double timeout_s = 300;
  std::string transport;
  std::string plugin;
  std::string master;
  std::optional<int> device;
  std::optional<std::string> simulated_topology;
  std::string network = "flow";
  AssumedFlags assumed;
  bool json = false;
  std::string json_file;
  std::string html;
};

struct TopOptions {
  std::optional<std::string> folder;
  bool once = false;
  bool json = false;
};

struct DiagnoseOptions {
  std::string folder;
  std::string html;
  bool json = false;
};

struct DemoOptions {
  std::string scenario;
  int iterations = 3;
  std::string plugin;
  bool json = false;
};

struct PowerOptions {
  ScenarioFlags scenario;
  std::string slowdown = "0.5%";
  std::optional<std::string> budget;
  std::string interval = "10s";
  std::vector<std::string> curves;
  int gpus = 64;
  bool live = false;
  bool apply = false;
  cluster::EtcdFlags etcd;
  bool timing = false;
  bool json = false;
};

struct TelemetryOptions {
  std::string folder;
  std::string interval = "50ms";
  std::optional<std::string> duration;
  int first_rank = 0;
};

struct DoctorOptions {
  std::string nccl;
  std::string plugin;
  bool json = false;
};

struct CoordinatorOptions {
  cluster::EtcdFlags etcd;
  ScenarioFlags planning;
  int gpus = 0;
};

// Each returns the exit status, and throws InputError for a user's mistake.
int run_plan(const PlanOptions& options);
int run_sim(const SimOptions& options);
int run_replay(const SimOptions& options);
int run_topo(const TopoOptions& options);
int run_calibrate(const CalibrateOptions& options);
int run_power(const PowerOptions& options);
int run_telemetry(const TelemetryOptions& options);
int run_doctor(const DoctorOptions& options);
int run_bench(const BenchOptions& options);
int run_top(const TopOptions& options);
int run_diagnose(const DiagnoseOptions& options);
int run_demo(const DemoOptions& options);
int run_coordinator(const CoordinatorOptions& options);

}  // namespace echelon::cli
