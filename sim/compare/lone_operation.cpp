#include "sim/compare/lone_operation.h"

#include <fmt/core.h>

#include <numeric>

#include "scheduler/base/input_error.h"
#include "sim/engine/engine.h"

namespace echelon::sim {

LoneOperation::LoneOperation(Topology topology, TransferKind kind, int ranks)
    : scenario_{std::move(topology)}, kind_(kind), ranks_(ranks) {
  if (scenario_.topology.gpu_count() < static_cast<std::size_t>(ranks))
    throw InputError(
        fmt::format("--ranks is {} but the topology has {} GPUs", ranks, scenario_.topology.gpu_count()));
}

Seconds LoneOperation::time_of(Bytes size) {
  std::vector<int> ranks(ranks_);
  std::iota(ranks.begin(), ranks.end(), 0);
  std::vector<Task> tasks(kind_ == TransferKind::send ? ranks_ : 1);
  for (int rank = 0; rank < std::ssize(tasks); ++rank) {
    tasks[rank] = {.id = name_of(kind_),
                   .ranks = kind_ == TransferKind::send ? std::vector{rank, (rank + 1) % ranks_} : ranks,
                   .transfer = Transfer{kind_, size}};
  }
  scenario_.jobs = {{"bench", {std::move(tasks), ranks_, "--ranks"}, {ranks.begin(), ranks.end()}}};
  const Model model(scenario_);
  return simulate(model, {}, Trial::of(model)).end;
}

}  // namespace echelon::sim
