#pragma once

#include "sim/diagnose/recorded_job.h"

namespace echelon::sim {

/// A cause of lost time.
struct Fault {
  enum class Kind { stuck, late_rank, slow_link };

  /// Where a job is stuck.
  struct Place {
    std::uint64_t communicator;
    Operation operation;
    std::uint64_t number;
  };

  Kind kind;
  std::string summary;
  std::string evidence;
  std::vector<int> ranks;
  std::vector<int> victims;  ///< They look late or stuck too, but only because they wait.
  double share = 0;          ///< Of the job's time that it costs.
  std::optional<Place> place;
};

/// What one rank adds to the time of the ranks that do the same work, as shares of that time.
struct Lateness {
  int rank;
  double own = 0;  ///< By its own work, beyond theirs.
  double waited_for = 0;
  bool is_steady = false;
};

/// The connections of one communicator between two processes.
struct LinkSpeed {
  struct End {
    std::string host;
    std::string nic;

    auto operator<=>(const End&) const = default;
  };

  int rank;
  std::optional<int> peer_rank;
  End from;
  End to;
  BitRate rate;   ///< Of each connection, while it is busy.
  BitRate usual;  ///< Of those that carry the like.
  double lost_share = 0;
};

struct Diagnosis {
  std::string job;
  std::size_t ranks = 0;
  Seconds iteration{0};
  std::vector<Fault> faults;       ///< A hang first, and then the costliest.
  std::vector<Lateness> lateness;  ///< Of the ranks that could be compared.
  std::vector<LinkSpeed> links;
};

/// Less than this share of a job's time is no finding.
constexpr double kLeastCost = 0.03;

/// It compares only lengths of time, each on one rank's clock.
Diagnosis diagnose(const RecordedJob& job);

std::vector<Lateness> measure_lateness(const RecordedJob& job);
std::vector<Fault> late_ranks(const RecordedJob& job, const std::vector<Lateness>& lateness);
std::vector<LinkSpeed> measure_links(const RecordedJob& job);
/// Leaves out those that the `late` ranks explain.
std::vector<Fault> slow_links(const std::vector<LinkSpeed>& links, const std::vector<Fault>& late);
std::optional<Fault> find_a_hang(const RecordedJob& job);

/// "rank 3", or "ranks 0-3, 8". Sorts them, and drops repeats.
std::string name_ranks(std::vector<int>& ranks);

}  // namespace echelon::sim
