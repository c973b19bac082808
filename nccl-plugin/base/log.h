#pragma once

#include <string>

#include "nccl-plugin/abi/common.h"

namespace echelon::plugin {

void set_logger(abi::Logger logger);

/// Shown with NCCL_DEBUG=INFO.
void log_info(const std::string& message) noexcept;
/// Always shown: NCCL's log gets it, and so does standard error when that log is off.
void log_warning(const char* message) noexcept;
inline void log_warning(const std::string& message) noexcept { log_warning(message.c_str()); }

}  // namespace echelon::plugin
