#pragma once

#include <span>
#include <string_view>

#include "scheduler/operation/priority.h"

namespace echelon {

/// A policy that places each operation by what both the simulator and the plugin know of it. Each is a file
/// in rules/, and a line in this library's CMakeLists.txt.
struct Rule {
  struct Subject {
    Operation operation;  ///< An all-to-all is its sends.
    Bytes size;           ///< A send's; or a collective's whole buffer.
    Role role;
  };

  /// From 0, which goes first, to 1. It runs on the job's thread, so it must be quick and must not throw.
  using Place = double(const Subject& subject);

  std::string_view name;
  Place* place;

  /// Both keep a wayward place within its range.
  Seconds deadline_of(const Subject& subject) const;
  int class_of(const Subject& subject, int classes) const;
};

std::span<const Rule> all_rules();

}  // namespace echelon
