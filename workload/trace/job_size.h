#pragma once

#include "workload/trace/notes.h"
#include "workload/trace/trace.h"

namespace echelon {

/// What a trace shows of its job's number of ranks.
struct JobSize {
  std::optional<int> stated;
  int least = 1;
  bool may_be_whole = false;  ///< The least is a likely size too.
  int multiple = 1;

  /// Throws InputError, citing `file`, if the options ask for what cannot be.
  int choose(const TraceOptions& options, const std::string& file, Notes& notes) const;
};

}  // namespace echelon
