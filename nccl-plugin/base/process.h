#pragma once

#include <string>

namespace echelon::plugin {

/// Makes no system call after the first.
int process_id();
/// Fit for a file's name.
std::string host_name();

}  // namespace echelon::plugin
