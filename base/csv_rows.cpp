#include "base/csv_rows.h"

#include <algorithm>
#include <boost/tokenizer.hpp>

#include "base/input_file.h"
#include "base/text.h"

namespace echelon {

double CsvRow::number(std::size_t cell, const std::string& what) const {
  if (cell >= cells.size()) fail("the row has no " + what);
  const std::optional<double> value = parse_number(cells[cell]);
  if (!value || std::abs(*value) > 1e19) fail("the " + what + " must be a number, not " + quote(cells[cell]));
  return *value;
}

void for_each_row(const std::filesystem::path& file, const std::function<void(const CsvRow&)>& visit) {
  constexpr Bytes kLargestCsv{256'000'000};
  constexpr std::size_t kLongestLine = 65536;
  const std::string text = read_input_file(file, kLargestCsv);
  const char line_end = text.find('\n') == std::string::npos ? '\r' : '\n';
  std::string separator;
  CsvRow row{.where = {file}};
  for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find(line_end, at), text.size());
    ++row.where.line;
    if (end - at > kLongestLine) row.fail("the line is longer than 65,536 characters");
    const std::string line = text.substr(at, end - at);
    if (trim(line).empty() || trim(line).starts_with('#')) continue;
    if (separator.empty()) separator = line.find(',') != std::string::npos ? "," : ";\t";
    row.cells.clear();
    row.is_unfinished = end == text.size();
    for (const std::string& cell :
         boost::tokenizer(line, boost::escaped_list_separator<char>("", separator, "\"")))
      row.cells.emplace_back(trim(cell));
    if (!std::ranges::all_of(row.cells, &std::string::empty)) visit(row);
  }
}

}  // namespace echelon
