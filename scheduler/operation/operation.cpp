#include "scheduler/operation/operation.h"

#include <array>

namespace echelon {

Operation operation_of(TransferKind kind) {
  constexpr std::array kOperations{Operation::send,          Operation::allreduce, Operation::allgather,
                                   Operation::reducescatter, Operation::send,      Operation::broadcast,
                                   Operation::reduce};
  return kOperations.at(static_cast<std::size_t>(kind));
}

Role infer_role(Operation operation, Bytes size) {
  if (operation == Operation::unknown) return Role::unknown;
  if (operation == Operation::send || operation == Operation::receive) return Role::blocking;
  if (size <= kLargestBlockingCollective) return Role::blocking;
  return operation == Operation::allgather || operation == Operation::broadcast ? Role::gather : Role::bulk;
}

std::string_view name_of(Operation operation) {
  constexpr std::array kNames{"unknown",   "send",          "receive",   "allreduce",
                              "allgather", "reducescatter", "broadcast", "reduce"};
  return kNames.at(static_cast<std::size_t>(operation));
}

std::string_view name_of(Role role) {
  constexpr std::array kNames{"blocking", "gather", "unknown", "bulk"};
  return kNames.at(static_cast<std::size_t>(role));
}

}  // namespace echelon
