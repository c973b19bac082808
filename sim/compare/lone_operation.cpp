#include "sim/compare/lone_operation.h"

#include <fmt/core.h>

#include <numeric>

#include "base/input_error.h"
#include "sim/engine/engine.h"

namespace echelon::sim {

LoneOperation::LoneOperation(Topology topology, TransferKind kind, int ranks)
    : scenario_{std::move(topology)}, kind_(kind), gpus_(ranks) {
  std::iota(gpus_.begin(), gpus_.end(), 0);
  if (scenario_.topology.gpu_count() < static_cast<std::size_t>(ranks))
    throw InputError(
        fmt::format("--ranks is {} but the topology has {} GPUs", ranks, scenario_.topology.gpu_count()));
}

LoneOperation::LoneOperation(Topology topology, TransferKind kind, std::vector<GpuIndex> gpus, int groups)
    : scenario_{std::move(topology)}, kind_(kind), gpus_(std::move(gpus)), groups_(groups) {}

/// One job runs them in turn, so that the routes are found once.
std::vector<Seconds> LoneOperation::times_of(const std::vector<Bytes>& sizes) {
  const auto count = static_cast<int>(gpus_.size());
  const int each = count / groups_;
  const bool sends = kind_ == TransferKind::send;
  std::vector<Task> tasks;
  std::vector<TaskIndex> ends;
  for (const Bytes size : sizes) {
    Task end{.id = "end", .ranks = {0}, .idle = true};
    for (int rank = 0; rank < count; rank += sends ? 1 : each) {
      std::vector<int> ranks(sends ? 2 : each);
      std::iota(ranks.begin(), ranks.end(), rank);
      if (sends) ranks[1] = rank / each * each + (rank + 1) % each;
      end.after.push_back(tasks.size());
      tasks.push_back({.id = name_of(kind_), .ranks = std::move(ranks), .transfer = Transfer{kind_, size}});
      if (!ends.empty()) tasks.back().after = {ends.back()};
    }
    ends.push_back(tasks.size());
    tasks.push_back(std::move(end));
  }
  scenario_.jobs = {{"bench", {std::move(tasks), count, "--ranks"}, gpus_}};
  const Model model(scenario_, {}, true, {.in_packets = in_packets_});
  Trial trial = Trial::of(model);
  trial.detailed = true;
  trial.on_progress = on_progress_;
  const Outcome outcome = simulate(model, {}, trial);
  std::vector<Seconds> times;
  times.reserve(ends.size());
  double start = 0;
  for (const TaskIndex end : ends) {
    times.emplace_back(outcome.jobs[0].first_ends[end] - start);
    start = outcome.jobs[0].first_ends[end];
  }
  return times;
}

}  // namespace echelon::sim
