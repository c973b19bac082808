#pragma once

#include "workload/trace/notes.h"
#include "workload/trace/rank_program.h"

namespace echelon {

/// One communication, put together from its ranks' calls.
struct Meeting {
  CallKind kind = CallKind::unknown;
  std::uint32_t channel = 0;
  std::uint32_t position = 0;  ///< Among its channel's.
  /// The whole buffer's bytes: the mean in an all-to-all, otherwise the largest.
  std::optional<double> size;
  double shortest = 0;  ///< The time that it took the last rank to arrive, which waited for nobody.
  std::shared_ptr<const std::vector<float>> splits;  ///< As in Transfer.
};

/// A communicator, or the sends from one rank to another.
struct Channel {
  std::string name;
  std::vector<int> ranks;
};

/// Which calls are the same communication.
struct Matching {
  static constexpr std::uint32_t kUnmatched = UINT32_MAX;

  std::vector<const RankProgram*> programs;  ///< By rank. One that was not recorded has another's.
  std::vector<Channel> channels;
  std::vector<Meeting> meetings;
  std::vector<std::vector<std::uint32_t>>
      meeting_of;  ///< By rank and call. Only a recorded call is unmatched.
};

/// Matches collectives by group and order, and sends by ranks, tag and order. A rank with no program repeats
/// the nearest one below it, with groups and peers shifted to suit. `programs` are in the order of their
/// ranks and must outlive the result. Throws InputError if they cannot be one job.
Matching match_calls(std::span<const RankProgram> programs, int ranks, Notes& notes);

}  // namespace echelon
