#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/base/units.h"
#include "scheduler/job/transfer_kind.h"

namespace echelon::sim {

/// One sweep of an nccl-tests program.
struct NcclLog {
  struct Row {
    Bytes size;
    Seconds time;  ///< Out of place.
  };

  std::string file;
  TransferKind kind = TransferKind::allreduce;
  int ranks = 0;
  std::vector<std::vector<int>> devices;  ///< By host. Empty if the log does not list its ranks.
  std::vector<Row> rows;                  ///< Of sizes above zero.
  std::vector<std::string> notes;
};

/// For what a log does not say.
struct NcclLogHints {
  std::optional<TransferKind> kind;
  std::optional<int> ranks;
};

/// From a name such as "all_reduce_perf" or "nccl-allgather.log".
std::optional<TransferKind> collective_in(std::string_view name);

/// The sweeps in a text; none if it has no table. Throws InputError.
std::vector<NcclLog> parse_nccl_logs(std::string_view text, const std::string& file,
                                     const NcclLogHints& hints = {});

}  // namespace echelon::sim
