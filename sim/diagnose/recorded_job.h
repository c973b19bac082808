#pragma once

#include <filesystem>

#include "scheduler/learn/recording.h"
#include "workload/trace/notes.h"

namespace echelon::sim {

/// One process of a job. All its times are on its own clock.
struct RecordedRank {
  int rank = 0;
  std::string host;
  std::map<CommunicatorId, Recording::Communicator> communicators;
  /// The latest of those in its recording, local ones too, as they were enqueued. All have numbers.
  std::vector<Recording::Call> calls;
  std::size_t calls_before = 0;
  /// Those after the recording's end: its tail's, and those pending at a stall.
  std::vector<Recording::Call> last_calls;
  std::size_t pending = 0;  ///< At the end of those.
  std::map<Recording::Sequence, std::uint64_t> enqueued;
  Seconds stalled_for{0};  ///< At the end.
  Seconds running{0};      ///< From its first call to its last.
  std::vector<Recording::Link> links;

  /// Null if no communicator of that id was recorded.
  const Recording::Communicator* communicator_of(const Recording::Call& call) const;
};

struct RecordedJob {
  /// A job pauses in its first iterations, to open connections and compile kernels.
  static constexpr Seconds kLongestPauseAtTheStart{30};

  struct Member {
    std::size_t process;  ///< In `ranks`.
    CommunicatorId id;
  };

  /// One communicator.
  struct Group {
    int size = 0;
    std::map<int, Member> members;  ///< By their ranks in it.
  };

  std::string name;
  std::vector<RecordedRank> ranks;        ///< In order, though some may be missing.
  std::map<std::uint64_t, Group> groups;  ///< By hash.
  Seconds iteration{0};                   ///< Zero if nothing repeats.

  Seconds longest_stall() const;
};

/// The latest run of each job that was recorded in the folder. Throws InputError.
std::vector<RecordedJob> read_recorded_jobs(const std::filesystem::path& folder, Notes& notes);

}  // namespace echelon::sim
