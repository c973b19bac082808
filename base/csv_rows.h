#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "base/input_error.h"

namespace echelon {

struct CsvRow {
  std::vector<std::string> cells;  ///< Trimmed.
  SourceLine where;
  bool is_unfinished = false;  ///< It is the last, and has no line end.

  [[noreturn]] void fail(const std::string& cause) const { throw InputError(where, cause); }
  /// `what` names the cell in an error.
  double number(std::size_t cell, const std::string& what) const;
};

/// Cells stand between commas, semicolons or tabs, and may be quoted. Blank lines and # comments are passed
/// over. Throws InputError.
void for_each_row(const std::filesystem::path& file, const std::function<void(const CsvRow&)>& visit);

}  // namespace echelon
