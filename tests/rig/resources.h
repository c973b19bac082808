#pragma once

#include <nlohmann/json.hpp>

namespace echelon::rig {

struct Resources {
  std::int64_t descriptors = 0;
  std::int64_t threads = 0;
  std::int64_t resident_kib = 0;
  std::int64_t pinned_kib = 0;
  std::int64_t queue_pairs = 0;  ///< Soft-RoCE's, of every process.

  static Resources of_this_process();
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Resources, descriptors, threads, resident_kib, pinned_kib, queue_pairs)

}  // namespace echelon::rig
