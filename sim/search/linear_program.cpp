#include "sim/search/linear_program.h"

#include <numeric>
#include <utility>

namespace echelon::sim {

// The simplex method on a condensed tableau, with Bland's rule against cycling. The packaged solvers
// would bring a copyleft licence or a large library, for problems with one column a job.
double maximise(const std::vector<double>& gains, std::vector<std::vector<double>> rows) {
  constexpr double kZero = 1e-11;
  const std::size_t columns = gains.size();
  const std::size_t limits = rows.size();
  std::vector<double>& costs = rows.emplace_back(columns + 1);
  for (std::size_t column = 0; column < columns; ++column) costs[column] = -gains[column];
  std::vector<std::size_t> labels(columns + limits);  // Of the columns, then the rows.
  std::iota(labels.begin(), labels.end(), 0);

  while (true) {
    std::size_t in = columns;
    for (std::size_t column = 0; column < columns; ++column) {
      if (costs[column] < -kZero && (in == columns || labels[column] < labels[in])) in = column;
    }
    if (in == columns) return costs[columns];
    const auto room = [&](std::size_t row) {
      return std::pair(rows[row][columns] / rows[row][in], labels[columns + row]);
    };
    std::size_t out = limits;
    for (std::size_t row = 0; row < limits; ++row) {
      if (rows[row][in] > kZero && (out == limits || room(row) < room(out))) out = row;
    }
    if (out == limits) return costs[columns];

    const double pivot = std::exchange(rows[out][in], 1);
    for (double& entry : rows[out]) entry /= pivot;
    for (std::size_t row = 0; row <= limits; ++row) {
      if (row == out || rows[row][in] == 0) continue;
      const double factor = std::exchange(rows[row][in], 0);
      for (std::size_t column = 0; column <= columns; ++column)
        rows[row][column] -= factor * rows[out][column];
    }
    std::swap(labels[in], labels[columns + out]);
  }
}

}  // namespace echelon::sim
