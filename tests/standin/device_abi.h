#pragma once

#include <map>

#include "tests/standin/debug_info.h"

namespace echelon::standin {

enum class Protocol { low_latency = 0, simple = 2 };
enum class Collective { allreduce, allgather, reducescatter };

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
  /// The ones that the stand-in runs: rings, with float sums.
  std::map<int, Function> functions;
};

}  // namespace echelon::standin
