#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "workload/job/job_graph.h"

namespace echelon {

enum class TraceFormat { chakra, kineto, aicb, coflow, recording };

/// As JSON spells it.
std::string name_of(TraceFormat format);

struct TraceOptions {
  /// Two hosts of eight, so that the network is used.
  static constexpr int kAssumedRanks = 16;

  std::optional<int> ranks;           ///< An error if the trace says otherwise.
  int assumed_ranks = kAssumedRanks;  ///< When neither says.
  std::vector<int> dimensions;        ///< The topology's, for groups that ASTRA-sim's formats name by them.
  int gpus_in_a_host = 8;             ///< The first dimension of a topology that has none.
};

struct OperationCount {
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;

  void add(std::uint64_t size) {
    ++count;
    bytes += std::min(size, UINT64_MAX - bytes);
  }
};

/// A stretch of a trace whose length people ask about: a rank's ProfilerStep, or a coflow.
struct Interval {
  std::string name;
  int rank = 0;
  TaskIndex after = 0;  ///< It runs from the end of one task to the end of the other.
  TaskIndex until = 0;
  std::optional<Seconds> recorded;
};

/// What a trace holds, and what had to be inferred or repaired to replay it.
struct TraceSummary {
  TraceFormat format = TraceFormat::chakra;
  int recorded_ranks = 0;          ///< The others repeat these.
  std::uint64_t records = 0;       ///< Nodes, events, rows or coflows.
  std::uint64_t bytes = 0;         ///< Once unpacked.
  std::string gpu;                 ///< Its model, where the trace names it.
  std::string job;                 ///< Its name, likewise.
  std::optional<Seconds> exposed;  ///< In a profile: how long the mean GPU communicated and did nothing else.
  std::optional<BitRate> link_rate;  ///< What a rank was seen to send at.
  /// By kind, summed over the recorded ranks, with sizes as the trace gives them.
  std::map<std::string, OperationCount> operations;
  std::vector<std::string> notes;
  std::vector<Interval> intervals;
};

struct Trace {
  JobGraph graph;  ///< The whole trace is one iteration.
  TraceSummary summary;
};

/// Reads a file, a folder, or the files PATH.0.et and so on. Any of them may be gzipped. Throws InputError.
Trace read_trace(const std::filesystem::path& path, const TraceOptions& options = {});

/// Whether `path` is for read_trace(), and not a scenario.
bool is_trace(const std::filesystem::path& path);

/// The name of its file or folder, without the rank and the endings.
std::string job_name_for(const std::filesystem::path& trace);

}  // namespace echelon
