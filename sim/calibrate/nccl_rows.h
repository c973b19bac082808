#pragma once

#include <span>

#include "sim/calibrate/nccl_output.h"

namespace echelon::sim {

/// Finds the rows of nccl-tests' table by their shape:
///
///     SIZE COUNT TYPE [REDOP] [ROOT]   TIME ALGBW BUSBW WRONG ...
///
/// The program prints the head of a row, runs the test and then prints the results, so other output often
/// stands between them, with no space before it. Results belong to a head only if ALGBW is SIZE over TIME.
class NcclRowFinder {
 public:
  using Words = std::span<const std::string_view>;

  /// Reads the row, or the rest of one, that begins with the first of a line's remaining words, which are in
  /// lower case. Gives how many words it used. Whole and broken rows go to `output`.
  std::size_t read(Words words, const SourceLine& where, NcclOutput& output);
  /// No more results can come for the last head.
  void finish(NcclOutput& output);

 private:
  std::size_t read_head(Words words, Bytes size, const SourceLine& where, NcclOutput& output);
  bool complete(Words results, NcclOutput& output);

  std::optional<NcclOutput::Row> open_;  ///< A head that waits for its results.
  std::vector<std::string> begun_;       ///< Its results before the interruption; the last may be cut.
};

std::string_view leading_digits(std::string_view word);

}  // namespace echelon::sim
