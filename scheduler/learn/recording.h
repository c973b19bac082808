#pragma once

// One process's operations, in the format of recording.proto.

#include <string>
#include <string_view>

#include "scheduler/learn/slack_estimator.h"
#include "scheduler/operation/operation.h"

namespace echelon {

struct Recording {
  static constexpr std::string_view kSignature = "echelon-recording ";
  static constexpr int kVersion = 1;

  struct Process {
    std::optional<int> rank;
    std::string host;
    std::uint64_t origin_us = 0;  ///< The time of day that operations' times count from.
    bool is_ordered = false;
    std::string job;
  };

  struct Communicator {
    CommunicatorId id = 0;
    std::uint64_t hash = 0;  ///< The same on all its ranks.
    int rank = 0;
    int ranks = 0;  ///< 0 where NCCL does not say.
  };

  struct Call {
    CommunicatorId communicator = 0;
    Operation operation = Operation::unknown;
    Bytes size;  ///< One rank's share of an all-gather or a reduce-scatter.
    int peer = -1;
    Timing timing;
    Bytes sent;
    bool is_marked = false;
  };

  Process process;
  std::vector<Communicator> communicators;
  std::vector<Call> calls;  ///< As they were enqueued.
  bool is_cut_short = false;
};

/// Each appends. A process opens the file, and a communicator comes before its calls.
void encode(const Recording::Process& process, std::string& output);
void encode(const Recording::Communicator& communicator, std::string& output);
void encode(const Recording::Call& call, std::string& output);

/// Throws InputError.
Recording decode_recording(std::string_view content, const std::string& file);

}  // namespace echelon
