#include "workload/trace/chakra_order.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/input_error.h"
#include "base/text.h"
#include "workload/trace/least_first.h"

namespace echelon {

ChakraOrder::ChakraOrder(const ChakraFile& trace, bool by_id, const std::string& file, Notes& notes)
    : trace_(trace) {
  by_id_.reserve(trace.nodes.size());
  for (const ChakraNode& node : trace.nodes) by_id_.emplace_back(node.id, by_id_.size());
  if (!std::is_sorted(by_id_.begin(), by_id_.end())) std::sort(by_id_.begin(), by_id_.end());
  const auto twice = std::adjacent_find(by_id_.begin(), by_id_.end(),
                                        [](const auto& a, const auto& b) { return a.first == b.first; });
  if (twice != by_id_.end()) {
    throw InputError({file}, fmt::format("records {} and {} both have the id {}", twice[0].second + 2,
                                         twice[1].second + 2, twice->first));
  }

  const auto [stray_data, stray_control] = resolve(true);
  notes.count("Data edges that name no other node, dropped", stray_data);
  notes.count("Control edges that name no other node, dropped", stray_control);
  if (sort(by_id)) return;
  resolve(false);
  if (!sort(by_id)) fail_on_cycle(file);
  notes.count("Files whose control edges form a cycle, replayed by their data edges alone");
}

std::optional<std::uint32_t> ChakraOrder::find(std::uint64_t id) const {
  // Ids mostly run on without gaps.
  if (const std::uint64_t guess = id - by_id_[0].first; guess < by_id_.size() && by_id_[guess].first == id)
    return by_id_[guess].second;
  const auto found =
      std::lower_bound(by_id_.begin(), by_id_.end(), std::pair<std::uint64_t, std::uint32_t>(id, 0));
  if (found == by_id_.end() || found->first != id) return std::nullopt;
  return found->second;
}

std::pair<std::size_t, std::size_t> ChakraOrder::resolve(bool with_control) {
  std::pair<std::size_t, std::size_t> strays;
  first_edge_ = {0};
  edges_.clear();
  std::uint32_t data = 0;
  std::uint32_t control = 0;
  for (const ChakraNode& node : trace_.nodes) {
    const auto add = [&](std::uint64_t id, std::size_t& stray) {
      const auto found = id == node.id ? std::nullopt : find(id);
      if (found) edges_.push_back(*found);
      stray += found ? 0 : 1;
    };
    for (; data < node.end_of_data; ++data) add(trace_.data_dependencies[data], strays.first);
    for (; with_control && control < node.end_of_control; ++control)
      add(trace_.control_dependencies[control], strays.second);
    first_edge_.push_back(edges_.size());
  }
  return strays;
}

bool ChakraOrder::sort(bool by_id) {
  const auto count = static_cast<std::uint32_t>(trace_.nodes.size());
  std::vector<std::uint32_t> first_dependent(count + 1);
  for (const std::uint32_t dependency : edges_) ++first_dependent[dependency];
  std::partial_sum(first_dependent.begin(), first_dependent.end(), first_dependent.begin());
  std::vector<std::uint32_t> dependents(edges_.size());
  waits_.resize(count);
  LeastFirst<std::pair<std::uint64_t, std::uint32_t>> ready;
  const auto release = [&](std::uint32_t node) { ready.emplace(by_id ? trace_.nodes[node].id : node, node); };
  for (std::uint32_t node = 0; node < count; ++node) {
    waits_[node] = dependencies(node).size();
    if (waits_[node] == 0) release(node);
    for (const std::uint32_t dependency : dependencies(node))
      dependents[--first_dependent[dependency]] = node;
  }
  order_.clear();
  while (!ready.empty()) {
    const std::uint32_t node = order_.emplace_back(ready.top().second);
    ready.pop();
    for (std::uint32_t at = first_dependent[node]; at < first_dependent[node + 1]; ++at) {
      if (--waits_[dependents[at]] == 0) release(dependents[at]);
    }
  }
  return order_.size() == count;
}

/// Every node that still waits has a dependency that does too, so following them must come round.
void ChakraOrder::fail_on_cycle(const std::string& file) const {
  constexpr std::size_t kMostNamed = 6;
  const auto next = [&](std::uint32_t node) {
    return *std::find_if(dependencies(node).begin(), dependencies(node).end(),
                         [&](std::uint32_t dependency) { return waits_[dependency] > 0; });
  };
  auto first = static_cast<std::uint32_t>(
      std::find_if(waits_.begin(), waits_.end(), [](std::uint32_t waits) { return waits > 0; }) -
      waits_.begin());
  for (std::vector<bool> seen(waits_.size()); !seen[first]; first = next(first)) seen[first] = true;
  const auto describe = [&](std::uint32_t node) {
    return fmt::format("{} (id {})", quote(trace_.nodes[node].name), trace_.nodes[node].id);
  };
  std::vector<std::string> names = {describe(first)};
  for (std::uint32_t node = next(first); node != first && names.size() <= kMostNamed; node = next(node))
    names.push_back(names.size() < kMostNamed ? describe(node) : "...");
  names.push_back(describe(first));
  throw InputError({file},
                   "these nodes form a cycle: " + join(names, " waits for ") + "; convert the trace again");
}

}  // namespace echelon
