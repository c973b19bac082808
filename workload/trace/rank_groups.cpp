#include "workload/trace/rank_groups.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/input_error.h"
#include "base/text.h"

namespace echelon {

RankGroups::RankGroups(std::span<const RankProgram> programs, int ranks) : ranks_(ranks) {
  std::vector<int> everyone(ranks);
  std::iota(everyone.begin(), everyone.end(), 0);
  number_of(std::move(everyone));
  if (std::ssize(programs) < ranks) return;
  std::map<std::string, std::vector<int>> users;
  for (const RankProgram& program : programs) {
    for (const Group& group : program.groups) {
      if (group.unlisted) users[group.name].push_back(program.rank);
    }
  }
  for (auto& [name, members] : users) users_[name] = number_of(std::move(members));
}

std::uint32_t RankGroups::number_of(std::vector<int> ranks) {
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  const auto [entry, is_new] = numbers_.try_emplace(std::move(ranks), sets_.size());
  if (is_new) sets_.push_back(&entry->first);
  return entry->second;
}

std::uint32_t RankGroups::members_for(int rank, const RankProgram& program, const Group& group) {
  if (group.ranks.empty()) return group.unlisted ? unlisted(rank, program, group) : 0;
  const auto [own, is_new] = recorded_.try_emplace(&group);
  if (is_new) own->second = number_of(group.ranks);
  const std::vector<int>& members = (*this)[own->second];
  if (members.front() < 0 || members.back() >= ranks_) {
    throw InputError(
        {program.file},
        fmt::format("group {} has rank {}, but the job has {}", quote(group.name),
                    members.front() < 0 ? members.front() : members.back(), counted(ranks_, "rank")));
  }
  if (!std::binary_search(members.begin(), members.end(), program.rank)) {
    throw InputError({program.file},
                     fmt::format("is rank {}'s and uses group {}, which does not have that rank",
                                 program.rank, quote(group.name)));
  }
  return std::binary_search(members.begin(), members.end(), rank)
             ? own->second
             : shifted(rank, program, group, own->second);
}

std::uint32_t RankGroups::unlisted(int rank, const RankProgram& program, const Group& group) {
  const std::uint32_t users = users_.empty() ? 0 : users_.at(group.name);
  if (group.size <= 0 || group.size == std::ssize((*this)[users])) return users;
  if (ranks_ % group.size != 0) {
    throw InputError({program.file}, fmt::format("group {} has {}, which does not divide the job's {}",
                                                 quote(group.name), counted(group.size, "rank"), ranks_));
  }
  const auto [block, is_new] = blocks_.try_emplace({group.size, rank / group.size});
  if (!is_new) return block->second;
  std::vector<int> neighbours(group.size);
  std::iota(neighbours.begin(), neighbours.end(), rank - rank % group.size);
  return block->second = number_of(std::move(neighbours));
}

/// Frameworks lay groups out as the lines of a grid of ranks, so one line gives the others. Any other group,
/// such as the first and last stages', moves as far as its rank does; matching shows if that was wrong.
std::uint32_t RankGroups::shifted(int rank, const RankProgram& program, const Group& group,
                                  std::uint32_t own) {
  const std::vector<int>& members = (*this)[own];
  const auto size = static_cast<int>(members.size());
  const int stride = size > 1 ? members[1] - members[0] : 1;
  const auto first_for = [&](int member) { return member - member / stride % size * stride; };
  const auto [on_a_grid, is_new] =
      on_a_grid_.try_emplace({own, program.rank}, ranks_ % (std::int64_t{stride} * size) == 0);
  for (int place = 0; is_new && on_a_grid->second && place < size; ++place)
    on_a_grid->second = members[place] == first_for(program.rank) + place * stride;
  const int shift = on_a_grid->second ? first_for(rank) - members[0] : rank - program.rank;
  if (members.front() + shift < 0 || members.back() + shift >= ranks_) {
    throw InputError(
        {program.file},
        fmt::format("rank {} was not recorded and cannot repeat this one, because group {} does not "
                    "divide the job's {} evenly; record every rank",
                    rank, quote(group.name), counted(ranks_, "rank")));
  }
  if (const auto known = shifts_.find({own, shift}); known != shifts_.end()) return known->second;
  std::vector<int> moved = members;
  for (int& member : moved) member += shift;
  return shifts_[{own, shift}] = number_of(std::move(moved));
}

}  // namespace echelon
