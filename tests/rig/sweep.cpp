#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/clock.h"
#include "tests/rig/programs.h"

namespace echelon::rig {
namespace {

/// As nccl-tests does, it queues all and waits once.
Seconds time_of_one(Comm& comm, const Call& call, int count) {
  const Nanoseconds began = now();
  for (int i = 0; i < count; ++i) comm.enqueue(call);
  comm.synchronize();
  return Seconds(now() - began) / count;
}

}  // namespace

int run_sweep(const Options& options) {
  constexpr double kMostInABatch = 200;
  const auto meetings = shared_array<Meeting>(1);
  const auto batches = shared_array<Counter>(options.sizes.size());
  const auto counts = shared_array<int>(options.sizes.size());
  return run_ranks(options, [&](int rank, const Nccl& nccl) {
    Comm comm(nccl, meetings[0], rank, options.ranks, {std::ranges::max(options.sizes)});
    comm.run_checked(allreduce_of(std::min<std::size_t>(std::ranges::max(options.sizes), 1 << 20)), 0);
    std::vector<double> times;
    times.reserve(options.sizes.size());
    for (std::size_t index = 0; index < options.sizes.size(); ++index) {
      const Call call = allreduce_of(options.sizes[index]);
      comm.fill(call, index);
      const Seconds first = time_of_one(comm, call, 1);
      if (rank == 0)
        counts[index] = static_cast<int>(std::clamp(options.seconds / first.count(), 1.0, kMostInABatch));
      batches[index].raise();
      batches[index].await(options.ranks);
      times.push_back(time_of_one(comm, call, counts[index]).count());
      comm.verify(call, index);
    }
    if (rank == 0) fmt::print("{}\n", nlohmann::json{{"time_s", times}}.dump());
  });
}

}  // namespace echelon::rig
