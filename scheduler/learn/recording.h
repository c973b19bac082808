#pragma once

// One process's operations, in the format of recording.proto.

#include <map>
#include <string>
#include <string_view>

#include "scheduler/learn/tail_estimator.h"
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
    std::string host_id;   ///< NCCL_HOSTID, which stands for the host where it is set.
    bool is_tail = false;  ///< The file has only the latest calls of a recording that is full.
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
    bool is_local = false;  ///< Its communicator is within one host.
    double enqueued = Timing::kNever;

    std::optional<std::uint64_t> number;  ///< In its Sequence.
  };

  /// Calls that meet another rank's in order: a communicator's collectives, or its sends to or receives from
  /// one peer.
  struct Sequence {
    CommunicatorId communicator = 0;
    Operation operation = Operation::unknown;  ///< For collectives.
    int peer = -1;

    static Sequence of(const Call& call);
    auto operator<=>(const Sequence&) const = default;
  };

  /// No call has ended for a long time.
  struct Stall {
    double length = 0;
    std::vector<Call> pending;  ///< The oldest of those that are under way, and those that ended behind them.
  };

  /// The sending end of a connection.
  struct Link {
    std::uint64_t communicator_hash = 0;  ///< Of its latest send.
    std::string nic;
    std::optional<int> peer_rank;
    std::string peer_host;
    std::string peer_nic;
    Bytes delivered;  ///< In the `busy` seconds for which it waited for the network.
    double busy = 0;
  };

  Process process;
  std::vector<Communicator> communicators;
  std::vector<Call> calls;  ///< As they were enqueued.
  std::vector<Call> local_calls;
  std::map<Sequence, std::uint64_t> enqueued;  ///< How many calls, at the latest stall or in a tail.
  std::optional<Stall> stall;                  ///< Unless it was over by the end.
  std::map<std::uint64_t, Link> links;
  bool is_cut_short = false;
};

/// Each appends. A process opens the file, and a communicator comes before its calls.
void encode(const Recording::Process& process, std::string& output);
void encode(const Recording::Communicator& communicator, std::string& output);
void encode(const Recording::Call& call, std::string& output);

/// Each of these replaces what was written of its subject before. A stall of no length ends the last one.
void encode(const Recording::Sequence& sequence, std::uint64_t enqueued, std::string& output);
void encode(const Recording::Stall& stall, std::string& output);
void encode(std::uint64_t id, const Recording::Link& link, std::string& output);

/// Throws InputError.
Recording decode_recording(std::string_view content, const std::string& file);

}  // namespace echelon
