#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/units.h"
#include "scheduler/operation/transfer_kind.h"

namespace echelon {

using TaskIndex = std::uint32_t;

constexpr TaskIndex kNoTask = UINT32_MAX;

struct Transfer {
  TransferKind kind = TransferKind::send;
  Bytes size;                ///< For a collective, the whole buffer.
  std::string communicator;  ///< Empty: one of its own.
  std::string flow;          ///< Empty: grouped by the default rule.
  bool among_lanes = false;  ///< One collective of all its ranks' lanes; see JobGraph.
  /// Above 0, the task stands for so many operations inside a host, one after another. `size` is their sum.
  int merged = 0;
  /// Of an uneven all-to-all: what each rank sends to each, row by sender, as shares of `size`.
  std::shared_ptr<const std::vector<float>> splits;
};

/// A computation or a wait on one rank, or a transfer among several.
struct Task {
  std::string id;
  std::vector<int> ranks;  ///< One for compute, {from, to} for a send, ring order for a collective.
  Seconds compute{0};
  std::optional<Transfer> transfer;
  std::vector<TaskIndex> after;
  int line = 0;
  bool idle = false;  ///< `compute` passes with the GPU doing nothing: a gap on the host, or a late start.

  bool repeats = false;  ///< In a shortened iteration, it also stands for its like among those left out.

  bool is_send() const { return transfer && transfer->kind == TransferKind::send; }
  /// A computation, a wait, or an exchange among the lanes of one rank.
  bool is_one_ranks_step() const { return !transfer || (transfer->among_lanes && ranks.size() == 1); }
};

/// What a shortened iteration leaves out: so many further times the stretch that runs from the end of all of
/// `from` to the end of all of `to`. Its work is that of the tasks which repeat.
struct RepeatedStretch {
  std::vector<TaskIndex> from;
  std::vector<TaskIndex> to;
  double times = 0;
};

}  // namespace echelon
