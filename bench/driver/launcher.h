#pragma once

#include <functional>
#include <optional>
#include <string>

#include "bench/driver/bootstrap.h"

namespace echelon::driver {

/// One rank's work. Returns its exit status.
using RankMain = std::function<int(Bootstrap&)>;

/// Runs `body(index)` in `count` child processes. The first to fail ends the others, and its status
/// is returned. The caller must have no other threads.
int run_in_children(int count, const std::function<int(int)>& body);

/// Runs the ranks as child processes that talk over loopback, unless NCCL_SOCKET_IFNAME is set.
int run_local_ranks(int ranks, Seconds timeout, const RankMain& main);

/// How many ranks torchrun, MPI or Slurm has started, this process among them.
std::optional<int> launched_ranks();
/// Runs this process's rank of those. `root` is rank 0's "host[:port]", or empty to work it out.
int run_launched_rank(const std::string& root, Seconds timeout, const RankMain& main);

}  // namespace echelon::driver
