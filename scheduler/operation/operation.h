#pragma once

#include <cstdint>
#include <string_view>

#include "base/units.h"
#include "scheduler/operation/transfer_kind.h"

namespace echelon {

using CommunicatorId = std::uint32_t;

enum class Operation : std::uint8_t {
  unknown,
  send,
  receive,
  allreduce,
  allgather,
  reducescatter,
  broadcast,
  reduce
};

/// As NCCL announces it: an all-to-all is its sends.
Operation operation_of(TransferKind kind);

/// What an operation is for, as far as its kind and size tell. Most urgent first.
enum class Role : std::uint8_t { blocking, gather, unknown, bulk };

constexpr Bytes kLargestBlockingCollective{128 * 1024};

/// Point-to-point traffic (which includes all-to-all) and small collectives block computation;
/// large gathers are prefetches; large reductions are gradients.
Role infer_role(Operation operation, Bytes size);

std::string_view name_of(Operation operation);
std::string_view name_of(Role role);

}  // namespace echelon
