#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace echelon::driver {

/// A data type with a reduction, and test data whose reductions are exact in any order.
struct Elements {
  /// The elements of `count` ranks from `first_rank`, reduced, from index `offset` of their buffers.
  struct Pattern {
    int first_rank;
    int count;
    std::size_t offset;
    std::uint32_t salt;  ///< Tells one run's data from the last one's.
  };

  std::string type;
  std::string reduction;
  std::size_t width;
  void (*reduce)(const std::byte* a, const std::byte* b, std::byte* result, std::size_t count);
  void (*fill)(std::byte* data, std::size_t count, Pattern pattern);
  std::size_t (*count_wrong)(const std::byte* data, std::size_t count, Pattern pattern);

  /// Names are nccl-tests'. Throws InputError.
  static Elements named(const std::string& type, const std::string& reduction);
};

}  // namespace echelon::driver
