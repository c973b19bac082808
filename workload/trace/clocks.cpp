#include "workload/trace/clocks.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace echelon {
namespace {

/// The ranks of a large collective do end this far apart.
constexpr double kLeastClockError = 1e-3;

using Neighbours = std::map<int, std::vector<std::pair<int, double>>>;

/// For recorded ranks that meet, how far the other's clock is ahead.
Neighbours compare_clocks(const Matching& matching) {
  std::vector<std::pair<int, double>> first_ends(matching.meetings.size(), {-1, 0});
  std::map<std::pair<int, int>, std::vector<double>> differences;
  for (int rank = 0; rank < std::ssize(matching.programs); ++rank) {
    const RankProgram& program = *matching.programs[rank];
    if (program.rank != rank || !program.origin) continue;
    for (std::size_t index = 0; index < program.calls.size(); ++index) {
      const Call& call = program.calls[index];
      const std::uint32_t meeting = matching.meeting_of[rank][index];
      // The root of these can be done before the others start.
      if (meeting == Matching::kUnmatched || call.kind == CallKind::broadcast ||
          call.kind == CallKind::reduce)
        continue;
      const double end = *program.origin + call.recorded_end;
      const auto [first, first_end] = first_ends[meeting];
      if (first < 0) {
        first_ends[meeting] = {rank, end};
      } else {
        differences[{first, rank}].push_back(end - first_end);
      }
    }
  }
  Neighbours neighbours;
  for (auto& [pair, values] : differences) {
    const auto median = values.begin() + std::ssize(values) / 2;
    std::nth_element(values.begin(), median, values.end());
    const double ahead = std::abs(*median) > kLeastClockError ? *median : 0;
    neighbours[pair.first].emplace_back(pair.second, ahead);
    neighbours[pair.second].emplace_back(pair.first, -ahead);
  }
  return neighbours;
}

}  // namespace

std::vector<double> start_skews(const Matching& matching, Notes& notes) {
  const Neighbours neighbours = compare_clocks(matching);
  std::map<int, double> errors;
  for (const auto& entry : neighbours) {
    if (!errors.try_emplace(entry.first, 0).second) continue;
    std::vector<int> reached = {entry.first};
    for (std::size_t next = 0; next < reached.size(); ++next) {
      for (const auto& [other, ahead] : neighbours.at(reached[next])) {
        if (errors.try_emplace(other, errors[reached[next]] + ahead).second) reached.push_back(other);
      }
    }
  }
  notes.count(
      "Ranks whose clocks were corrected by when their collectives end",
      std::count_if(errors.begin(), errors.end(), [](const auto& error) { return error.second != 0; }));

  std::vector<double> skews;
  skews.reserve(matching.programs.size());
  for (const RankProgram* program : matching.programs)
    skews.push_back(program->origin.value_or(0) - errors[program->rank]);
  const double first = *std::min_element(skews.begin(), skews.end());
  for (double& skew : skews) skew -= first;
  return skews;
}

}  // namespace echelon
