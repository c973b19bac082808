#pragma once

#include <string>
#include <vector>

namespace echelon::sim {

/// Aligned text columns. Cells may hold users' text.
class Table {
 public:
  enum class Align { left, right };
  struct Column {
    std::string title;
    Align align = Align::right;
  };

  explicit Table(std::vector<Column> columns);
  void add(std::vector<std::string> cells);
  std::string render() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

/// With one decimal.
std::string percent(double share);

constexpr Table::Align kLeft = Table::Align::left;

}  // namespace echelon::sim
