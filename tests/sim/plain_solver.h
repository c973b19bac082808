#pragma once

#include <algorithm>
#include <set>
#include <vector>

#include "sim/network/flow_solver.h"

namespace echelon::testing {

struct PlainFlow {
  std::vector<sim::LinkUse> uses;
  sim::Share share;
  double cap = sim::kInfinity;
};

/// The oracle: textbook progressive filling, one priority after another, from scratch.
inline std::vector<double> plain_rates(const std::vector<double>& capacities,
                                       const std::vector<PlainFlow>& flows) {
  std::vector<double> rates(flows.size());
  std::vector<double> left = capacities;
  std::set<double> priorities;
  for (const PlainFlow& flow : flows) priorities.insert(flow.share.priority);
  for (const double priority : priorities) {
    std::vector<std::size_t> rising;
    for (std::size_t i = 0; i < flows.size(); ++i) {
      if (flows[i].share.priority == priority) rising.push_back(i);
    }
    while (!rising.empty()) {
      std::vector<double> demand(left.size());
      double step = sim::kInfinity;
      for (const std::size_t i : rising) {
        step = std::min(step, (flows[i].cap - rates[i]) / flows[i].share.weight);
        for (const auto [link, load] : flows[i].uses) demand[link] += load * flows[i].share.weight;
      }
      for (std::size_t link = 0; link < left.size(); ++link) {
        if (demand[link] > 0) step = std::min(step, std::max(left[link], 0.0) / demand[link]);
      }
      for (const std::size_t i : rising) rates[i] += step * flows[i].share.weight;
      for (std::size_t link = 0; link < left.size(); ++link) left[link] -= step * demand[link];
      std::erase_if(rising, [&](std::size_t i) {
        return rates[i] >= flows[i].cap * (1 - 1e-12) ||
               std::any_of(flows[i].uses.begin(), flows[i].uses.end(),
                           [&](sim::LinkUse use) { return left[use.link] <= 1e-12 * capacities[use.link]; });
      });
    }
  }
  return rates;
}

}  // namespace echelon::testing
