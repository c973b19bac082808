#pragma once

#include <map>

#include "workload/trace/rank_program.h"

namespace echelon {

/// Works out who is in each rank's groups, and gives equal sets of ranks one number.
class RankGroups {
 public:
  /// `programs` are the recorded ones, of a job with so many ranks.
  RankGroups(std::span<const RankProgram> programs, int ranks);

  /// The members of a program's group, when `rank` runs that program. Throws InputError if they cannot be
  /// told.
  std::uint32_t members_for(int rank, const RankProgram& program, const Group& group);
  /// Ascending.
  const std::vector<int>& operator[](std::uint32_t members) const { return *sets_[members]; }

 private:
  std::uint32_t number_of(std::vector<int> ranks);
  std::uint32_t unlisted(int rank, const RankProgram& program, const Group& group);
  std::uint32_t shifted(int rank, const RankProgram& program, const Group& group, std::uint32_t own);

  int ranks_;
  std::map<std::vector<int>, std::uint32_t> numbers_;
  std::vector<const std::vector<int>*> sets_;            // The first has every rank.
  std::map<std::string, std::uint32_t> users_;           // Of unlisted groups, if every rank was recorded.
  std::map<const Group*, std::uint32_t> recorded_;       // For the rank that recorded the group.
  std::map<std::pair<int, int>, std::uint32_t> blocks_;  // Of neighbours, by size and place.
  std::map<std::pair<std::uint32_t, int>, bool> on_a_grid_;        // By members and recorded rank.
  std::map<std::pair<std::uint32_t, int>, std::uint32_t> shifts_;  // By members and distance.
};

}  // namespace echelon
