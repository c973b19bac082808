#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/input_error.h"
#include "base/units.h"

namespace echelon::sim {

/// What one run of an nccl-tests program printed, as text or as JSON. Any part may be missing.
struct NcclOutput {
  static constexpr std::size_t kMostRows = 100'000;
  static constexpr double kLargestSize = 1e15;

  struct Rank {
    int number = 0;
    int group = 0;
    std::string host;
    int device = 0;
  };

  struct Row {
    int line = 0;
    Bytes size;  ///< Above zero.
    bool reduces = false;
    bool has_root = false;
    double time_us = 0;  ///< Out of place, as are the bandwidths.
    double algbw = 0;    ///< GB/s.
    double busbw = 0;

    /// Whether algbw is the size over the time, as far as their printed digits tell.
    bool is_consistent() const;
  };

  SourceLine where;                   ///< Of its first row.
  std::string program;                ///< As it names itself.
  std::vector<std::string> commands;  ///< Programs that the lines before it mention.
  std::vector<Rank> ranks;            ///< As listed, so a number may come twice.
  std::optional<Rank> replaced;       ///< The first of an earlier list that no row followed.
  std::vector<Row> rows;
  std::size_t broken_rows = 0;
  bool has_cpu_times = false;
  std::vector<std::string> notes;
};

/// The runs that have rows, whole or not, in a text as plain_text() gives it. Throws InputError past a limit.
std::vector<NcclOutput> read_nccl_text(std::string_view text, const std::string& file);

/// The file that nccl-tests writes with -J. The reader throws InputError.
bool is_nccl_json(std::string_view text);
NcclOutput read_nccl_json(std::string_view text, const std::string& file);

}  // namespace echelon::sim
