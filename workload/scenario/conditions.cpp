// The conditions under which jobs run.

#include <limits>

#include "workload/scenario/readers.h"

namespace echelon {

Seconds read_start(const YamlField& job) {
  const auto start = job.find("start");
  return start ? start->time() : Seconds{0};
}

std::optional<int> read_iterations(const YamlField& job) {
  const auto iterations = job.find("iterations");
  return iterations ? std::optional(iterations->integer(1, std::numeric_limits<int>::max())) : std::nullopt;
}

void read_running(const YamlField& field, Job& job) {
  job.start = read_start(field);
  job.iterations = read_iterations(field);
  if (const auto deadline = field.find("deadline")) {
    job.deadline = deadline->time();
    if (!job.iterations) deadline->fail("a 'deadline' needs 'iterations'");
  }
  if (const auto inlets = field.find("inlets")) {
    for (const YamlField& entry : inlets->items()) {
      entry.allow_keys({"rank", "inlet"});
      job.inlets.push_back({entry["rank"].integer(0, job.graph.rank_count() - 1), entry["inlet"].celsius()});
    }
  }
  const auto stragglers = field.find("stragglers");
  if (!stragglers) return;
  for (const YamlField& entry : stragglers->items()) {
    entry.allow_keys({"rank", "slowdown"});
    job.stragglers.push_back({entry["rank"].integer(0, job.graph.rank_count() - 1),
                              entry["slowdown"].share(Hardware::kMostSlowdown)});
  }
}

Hardware read_hardware(const YamlField& field) {
  field.allow_keys(
      {"jitter", "seed", "window", "overlap_slowdown", "gpu", "calibration", "power_limit", "inlet"});
  Hardware hardware;
  if (const auto jitter = field.find("jitter")) hardware.jitter = jitter->share(Hardware::kMostJitter);
  if (const auto seed = field.find("seed")) hardware.seed = seed->integer(0, std::numeric_limits<int>::max());
  if (const auto window = field.find("window")) hardware.window = window->bytes();
  if (const auto slowdown = field.find("overlap_slowdown"))
    hardware.overlap_slowdown = slowdown->share(Hardware::kMostSlowdown);
  if (const auto gpu = field.find("gpu")) hardware.gpu = read_reference(*gpu);
  if (const auto files = field.find("calibration")) {
    for (const YamlField& file : files->items()) hardware.calibrations.push_back(read_reference(file));
  }
  if (const auto limit = field.find("power_limit")) hardware.power_limit = limit->watts();
  if (const auto inlets = field.find("inlet")) {
    for (const YamlField& inlet : inlets->items()) hardware.inlets.push_back(inlet.celsius());
  }
  return hardware;
}

}  // namespace echelon
