#include "sim/policy/coflow_order.h"

#include <algorithm>
#include <queue>

namespace echelon {

double CoflowOrder::key_of(const Backlog& backlog) {
  const bool tardiness = rule_ == Rule::least_tardiness;
  double key = tardiness ? backlog.tardiness : 0;
  for (const auto& [link, seconds, ideal_finish] : backlog.pieces)
    key = std::max(key, (load_[link] += seconds) - (tardiness ? ideal_finish : 0));
  for (const Backlog::Piece& piece : backlog.pieces) load_[piece.link] = 0;
  return key;
}

std::vector<CoflowOrder::Place> CoflowOrder::order(std::span<const Backlog> backlogs) {
  std::vector<Place> places;
  places.reserve(backlogs.size());
  for (std::uint32_t index = 0; index < backlogs.size(); ++index)
    places.push_back({index, key_of(backlogs[index])});
  std::stable_sort(places.begin(), places.end(),
                   [](const Place& a, const Place& b) { return a.key < b.key; });
  if (rule_ == Rule::primal_dual) reorder_from_the_back(backlogs, places);
  return places;
}

void CoflowOrder::reorder_from_the_back(std::span<const Backlog> backlogs, std::vector<Place>& places) {
  std::vector<std::uint32_t> links;
  for (std::uint32_t index = 0; index < backlogs.size(); ++index) {
    for (const auto& [link, seconds, ideal_finish] : backlogs[index].pieces) {
      std::vector<User>& users = users_[link];
      if (users.empty()) links.push_back(link);
      if (users.empty() || users.back().backlog != index) users.push_back({index, 0});
      users.back().seconds += seconds;
      load_[link] += seconds;
    }
  }
  // Loads only fall, so an entry that is out of date is put back lower when it comes to the top.
  std::priority_queue<std::pair<double, std::uint32_t>> busiest;
  for (const std::uint32_t link : links) busiest.emplace(load_[link], link);
  std::vector<double> weights(backlogs.size(), 1);
  std::vector<bool> placed(backlogs.size());
  for (std::size_t left = backlogs.size(); left > 0 && !busiest.empty();) {
    const auto [load, link] = busiest.top();
    busiest.pop();
    std::vector<User>& users = users_[link];
    std::erase_if(users, [&](const User& user) { return placed[user.backlog]; });
    if (users.empty()) continue;
    if (load == load_[link]) {
      const User last = *std::min_element(users.rbegin(), users.rend(), [&](const User& a, const User& b) {
        return weights[a.backlog] * b.seconds < weights[b.backlog] * a.seconds;
      });
      const double scale = last.seconds > 0 ? weights[last.backlog] / last.seconds : 0;
      for (const User& user : users) weights[user.backlog] -= scale * user.seconds;
      for (const Backlog::Piece& piece : backlogs[last.backlog].pieces) load_[piece.link] -= piece.seconds;
      placed[last.backlog] = true;
      places[--left].backlog = last.backlog;
    }
    busiest.emplace(load_[link], link);
  }
  auto front = places.begin();
  for (std::uint32_t index = 0; index < backlogs.size(); ++index) {
    if (!placed[index]) (front++)->backlog = index;
  }
  for (const std::uint32_t link : links) {
    load_[link] = 0;
    users_[link].clear();
  }
}

}  // namespace echelon
