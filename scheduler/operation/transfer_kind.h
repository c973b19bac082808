#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace echelon {

constexpr int kMostRanks = 1 << 20;

enum class TransferKind : std::uint8_t {
  send,
  allreduce,
  allgather,
  reducescatter,
  alltoall,
  broadcast,
  reduce
};

/// Data goes one way along the ranks: from the first in a broadcast, and to it in a reduce.
constexpr bool is_rooted(TransferKind kind) {
  return kind == TransferKind::broadcast || kind == TransferKind::reduce;
}
/// Each rank holds one share of the buffer, before or after.
constexpr bool is_sharded(TransferKind kind) {
  return kind == TransferKind::allgather || kind == TransferKind::reducescatter ||
         kind == TransferKind::alltoall;
}

/// The kinds as files spell them, in the order of the enumeration.
const std::vector<std::string>& transfer_kind_names();
const std::string& name_of(TransferKind kind);
std::optional<TransferKind> transfer_kind_named(std::string_view name);

}  // namespace echelon
