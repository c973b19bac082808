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
  bool among_lanes = false;  ///< A collective of one rank's lanes; see JobGraph.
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

  bool is_send() const { return transfer && transfer->kind == TransferKind::send; }
};

}  // namespace echelon
