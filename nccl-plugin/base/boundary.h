#pragma once

#include <exception>

#include "base/input_error.h"
#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/base/log.h"

#define ECHELON_EXPORT __attribute__((visibility("default")))

namespace echelon::abi {

constexpr const char* kPluginName = "Echelon";

/// Runs the body of a call from NCCL. This is the one place where exceptions become results.
template <typename Body>
Result guarded(Body body) noexcept {
  try {
    body();
    return Result::success;
  } catch (const plugin::Failure& failure) {
    plugin::log_warning(failure.what());
    return failure.result();
  } catch (const InputError& error) {
    plugin::log_warning(error.what());
    return Result::invalid_usage;
  } catch (const std::exception& error) {
    plugin::log_warning(error.what());
    return Result::internal_error;
  }
}

}  // namespace echelon::abi
