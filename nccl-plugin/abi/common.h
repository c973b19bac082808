#pragma once

// What NCCL's net and profiler interfaces share. The layouts in this folder are checked against the
// debug information of released libraries by tests/nccl/abi_layout_test.cpp.

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace echelon::abi {

enum class Result : int {
  success,
  cuda_error,
  system_error,
  internal_error,
  invalid_argument,
  invalid_usage,
  remote_error
};

enum class LogLevel : int { warn = 2, info = 3 };
constexpr unsigned long kLogInit = 0x1;
constexpr unsigned long kLogNet = 0x10;
constexpr unsigned long kLogAll = ~0UL;
using Logger = void (*)(LogLevel level, unsigned long subsystems, const char* file, int line,
                        const char* format, ...);

template <int Distinct>
struct Absent {};

/// A member that only some versions have. Declared [[no_unique_address]], an absent one takes no
/// room, provided that no other in the struct has the same `Distinct`.
template <bool Present, typename T, int Distinct>
using Only = std::conditional_t<Present, T, Absent<Distinct>>;

}  // namespace echelon::abi
