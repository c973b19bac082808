#pragma once

#include <map>

#include "tests/standin/debug_info.h"

namespace echelon::standin {

enum class Protocol { ll, ll128, simple };
enum class Collective { allreduce, tree_allreduce, allgather, reducescatter, broadcast, reduce };

/// What one NCCL release passes to its kernels, learned from the library itself.
struct DeviceAbi {
  DeviceAbi(DebugInfo& info, const int* function_ids, int nccl_version);

  struct Function {
    Collective collective;
    Protocol protocol;
  };

  int version;
  Layout arguments;
  Layout batch;
  Layout collective_work;
  Layout pair_work;
  Layout communicator;
  Layout channel;
  Layout peer;
  Layout connection;
  Layout slot;
  std::optional<Layout> profile;  ///< A channel's ring of kernel events, from NCCL 2.27.
  /// The ones that the stand-in runs: rings and trees, with float sums.
  std::map<int, Function> functions;
};

}  // namespace echelon::standin
