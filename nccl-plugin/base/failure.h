#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

#include "nccl-plugin/abi/common.h"

namespace echelon::plugin {

/// An error that reaches NCCL as `result`, after its message has been logged.
class Failure : public std::runtime_error {
 public:
  Failure(abi::Result result, const std::string& message) : std::runtime_error(message), result_(result) {}
  abi::Result result() const { return result_; }

 private:
  abi::Result result_;
};

inline std::string error_text(int error) { return std::generic_category().message(error); }

/// Where descriptors have run out, it gives the limit and the remedy.
[[gnu::cold]] Failure system_failure(const std::string& action, int error = errno);

[[gnu::cold, gnu::noinline]] inline Failure peer_lost(const std::string& peer, const std::string& cause) {
  return {abi::Result::remote_error, "peer " + peer + " is lost: " + cause};
}

[[gnu::cold, gnu::noinline]] inline Failure protocol_violation(const std::string& peer,
                                                               const std::string& what) {
  return {abi::Result::remote_error, "peer " + peer + " broke the wire protocol: " + what};
}

[[gnu::cold, gnu::noinline]] inline Failure oversized_send(std::size_t size, std::size_t room,
                                                           const std::string& where) {
  return {abi::Result::invalid_usage, "oversized send: " + std::to_string(size) + " bytes for a receive of " +
                                          std::to_string(room) + " bytes " + where +
                                          "; check that all ranks use the same sizes and NCCL settings"};
}

}  // namespace echelon::plugin
