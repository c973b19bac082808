#include "sim/packet/routes.h"

#include <algorithm>
#include <functional>
#include <set>

#include "base/hash.h"

namespace echelon::sim {

void Routes::set_avoided(LinkIndex link, bool is_avoided) {
  avoided_[link] = avoided_[link ^ 1] = is_avoided;
  all_between_.clear();
}

const RouteStep& Routes::chain_of(const std::vector<LinkIndex>& links) {
  const RouteStep*& first = chains_[links];
  if (first != nullptr) return *first;
  std::vector<RouteStep>& steps = steps_.emplace_back(links.size());
  for (std::size_t hop = 0; hop < links.size(); ++hop)
    steps[hop] = {links[hop], std::span(steps).subspan(hop + 1, hop + 1 < links.size() ? 1 : 0)};
  return *(first = steps.data());
}

std::span<const RouteStep> Routes::all_between(NodeIndex from, NodeIndex to) {
  const auto [known, is_new] = all_between_.try_emplace({from, to});
  if (!is_new) return known->second;
  std::map<NodeIndex, std::set<LinkIndex>> ways_out;
  for (const auto [link, share] : router_.spray(from, to)) {
    if (!avoided_[link]) ways_out[topology_.links()[link].from].insert(link);
  }
  std::map<NodeIndex, std::span<const RouteStep>> made;
  const std::function<std::span<const RouteStep>(NodeIndex)> steps_from = [&](NodeIndex node) {
    if (const auto found = made.find(node); found != made.end()) return found->second;
    std::vector<RouteStep> steps;
    for (const LinkIndex link : ways_out[node]) {
      const NodeIndex next = topology_.links()[link].to;
      if (next == to || !steps_from(next).empty()) steps.push_back({link, steps_from(next)});
    }
    return made[node] = steps_.emplace_back(std::move(steps));
  };
  return known->second = steps_from(from);
}

const RouteStep& Routes::find(NodeIndex from, NodeIndex to, std::uint64_t hash) {
  std::vector<LinkIndex> links;
  router_.route(from, to, hash, links);
  const bool sprays = topology_.rules.routing == Routing::spraying;
  if (!sprays && std::ranges::none_of(links, [&](LinkIndex link) { return avoided_[link]; }))
    return chain_of(links);
  std::span<const RouteStep> ways = all_between(from, to);
  if (ways.empty()) return chain_of(links);
  if (sprays) return ways[hash % ways.size()];
  for (links.clear(); !ways.empty();) {
    const RouteStep& step = ways[mix(hash, links.size()) % ways.size()];
    links.push_back(step.link);
    ways = step.next;
  }
  return chain_of(links);
}

}  // namespace echelon::sim
