#include "scheduler/operation/transfer_kind.h"

#include <algorithm>

namespace echelon {

const std::vector<std::string>& transfer_kind_names() {
  // Never destroyed: NCCL's threads may still be running while the process exits.
  static const auto& names = *new std::vector<std::string>{
      "send", "allreduce", "allgather", "reducescatter", "alltoall", "broadcast", "reduce"};
  return names;
}

const std::string& name_of(TransferKind kind) {
  return transfer_kind_names()[static_cast<std::size_t>(kind)];
}

std::optional<TransferKind> transfer_kind_named(std::string_view name) {
  const auto& names = transfer_kind_names();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) return std::nullopt;
  return static_cast<TransferKind>(found - names.begin());
}

}  // namespace echelon
