#pragma once

#include <cstdint>
#include <string>

namespace echelon::plugin {

/// Makes no system call after the first.
int process_id();
/// Fit for a file's name.
std::string host_name();
/// The number of this process's namespace of a kind such as "pid" or "ipc"; 0 if /proc does not say.
std::uint64_t namespace_id(const std::string& kind);

}  // namespace echelon::plugin
