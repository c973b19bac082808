#pragma once

#include "workload/trace/aicb_file.h"
#include "workload/trace/notes.h"

namespace echelon {

/// A computation or a collective.
struct AicbAction {
  const AicbRow* row;
  AicbPhase phase;
  bool blocks = true;
  int merged = 0;           ///< As in Transfer.
  bool is_awaited = false;  ///< It does not block, but the next action that `awaits` waits for it.
  bool awaits = false;

  bool is_of_weights() const { return !blocks && !is_awaited; }
};

using AicbPass = std::vector<AicbAction>;

/// A workload's rows in the order in which they run. With one stage, everything is in `before`.
struct AicbPasses {
  AicbPass before;
  std::vector<AicbPass> forward;  ///< By micro-batch.
  std::vector<AicbPass> backward;
  AicbPass after;

  /// The workload must outlive the result. Throws InputError, citing `file`.
  static AicbPasses of(const AicbWorkload& workload, const std::string& file, Notes& notes);

  /// Leaves each pass one computation, and one blocking collective for each kind in the tensor and expert
  /// groups. Totals stay as they are.
  void merge();

  template <typename Visitor>
  void for_each(Visitor visit) {
    visit(before);
    for (AicbPass& pass : forward) visit(pass);
    for (AicbPass& pass : backward) visit(pass);
    visit(after);
  }
};

}  // namespace echelon
