#include "nccl-plugin/base/log.h"

#include <strings.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

namespace echelon::plugin {
namespace {

std::atomic<abi::Logger> current_logger{nullptr};

bool nccl_shows_warnings() {
  const char* level = std::getenv("NCCL_DEBUG");
  for (const char* verbose : {"WARN", "INFO", "ABORT", "TRACE"}) {
    if (level != nullptr && strcasecmp(level, verbose) == 0) return true;
  }
  return false;
}

}  // namespace

void set_logger(abi::Logger logger) { current_logger = logger; }

void log_info(const std::string& message) noexcept {
  if (const abi::Logger logger = current_logger) {
    logger(abi::LogLevel::info, abi::kLogInit | abi::kLogNet, "echelon", 0, "NET/Echelon: %s",
           message.c_str());
  }
}

void log_warning(const char* message) noexcept {
  const abi::Logger logger = current_logger;
  if (logger != nullptr) logger(abi::LogLevel::warn, abi::kLogAll, "echelon", 0, "NET/Echelon: %s", message);
  if (logger == nullptr || !nccl_shows_warnings()) std::fprintf(stderr, "NET/Echelon: %s\n", message);
}

}  // namespace echelon::plugin
