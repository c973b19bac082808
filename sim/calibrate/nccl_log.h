#pragma once

#include "scheduler/operation/transfer_kind.h"
#include "sim/calibrate/nccl_output.h"

namespace echelon::sim {

/// One sweep of an nccl-tests program, with its collective and its number of ranks known.
struct NcclLog {
  struct Row {
    Bytes size;
    Seconds time;  ///< Out of place.
  };

  std::string file;
  TransferKind kind = TransferKind::allreduce;
  int ranks = 0;   ///< Of each group.
  int groups = 1;  ///< Communicators that ran at the same time, under NCCL_TESTS_SPLIT.
  std::vector<NcclOutput::Rank>
      listed;             ///< By group and number. All of the ranks, or only some if one group.
  std::vector<Row> rows;  ///< Of sizes above zero; at least one.
  std::vector<std::string> notes;

  int gpus() const { return ranks * groups; }
  bool lists_all() const { return std::ssize(listed) == gpus(); }
};

/// For what a log does not say.
struct NcclLogHints {
  std::optional<TransferKind> kind;
  std::optional<int> ranks;
};

struct NcclLogs {
  std::vector<NcclLog> sweeps;
  std::vector<std::string> refusals;  ///< For each sweep that cannot be used, an InputError's message.
};

/// From a name such as "all_reduce_perf" or "nccl-allgather.log".
std::optional<TransferKind> collective_in(std::string_view name);

/// From nccl-tests' text or JSON. Throws InputError if the file has no sweep, or is past a limit.
NcclLogs parse_nccl_logs(std::string_view text, const std::string& file, const NcclLogHints& hints = {});

}  // namespace echelon::sim
