#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace echelon {

enum class TransferKind : std::uint8_t { send, allreduce, allgather, reducescatter, alltoall };

/// The kinds as files spell them, in the order of the enumeration.
const std::vector<std::string>& transfer_kind_names();
const std::string& name_of(TransferKind kind);
std::optional<TransferKind> transfer_kind_named(std::string_view name);

}  // namespace echelon
