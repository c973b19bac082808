#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "sim/advice/remedies.h"
#include "sim/compare/findings.h"

namespace echelon::sim {
namespace {

using Tier = std::pair<int, int>;
using Cables = std::vector<LinkIndex>;  // The even direction of each.

/// Cables are of one tier if their ends are equally far from the nearest NICs.
std::map<Tier, Cables> tiers_of(const Topology& topology) {
  constexpr int kUnreached = INT32_MAX - 1;
  const std::vector<Link>& links = topology.links();
  std::vector<int> heights(topology.names().size(), kUnreached);
  for (const Host& host : topology.hosts()) std::fill_n(heights.begin() + host.first_nic, host.shape.nics, 0);
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (const Link& link : links) {
      if (heights[link.to] <= heights[link.from] + 1) continue;
      heights[link.to] = heights[link.from] + 1;
      has_changed = true;
    }
  }
  std::map<Tier, Cables> tiers;
  for (LinkIndex link = 0; link < links.size(); link += 2) {
    if (!links[link].inside_host)
      tiers[std::minmax(heights[links[link].from], heights[links[link].to])].push_back(link);
  }
  return tiers;
}

std::string name_of(const Topology& topology, LinkIndex cable) {
  const Link& link = topology.links()[cable];
  return fmt::format("{} and {}", printable(topology.names()[link.from]),
                     printable(topology.names()[link.to]));
}

void double_rates(Topology& topology, const Cables& cables) {
  for (const LinkIndex cable : cables)
    topology.set_wire(cable,
                      {{2 * topology.links()[cable].rate.bits_per_second}, topology.links()[cable].latency});
}

/// Those well below the median of their tier, if the jobs keep them busy.
void add_slow_links(const PolicyRun& run, const std::map<Tier, Cables>& tiers,
                    std::vector<Remedy>& remedies) {
  constexpr double kSlow = 0.8;
  const Topology& topology = run.model->scenario().topology;
  const auto rate_of = [&](LinkIndex link) { return topology.links()[link].rate.bits_per_second; };
  std::map<LinkIndex, double> usual;
  for (auto [tier, cables] : tiers) {
    std::ranges::sort(cables, {}, rate_of);
    const double median = rate_of(cables[cables.size() / 2]);
    for (const LinkIndex cable : cables) {
      if (rate_of(cable) < kSlow * median) usual[cable] = median;
    }
  }
  std::vector<std::string> names;
  std::map<LinkIndex, double> mended;
  for (const BusyLink& link : usual.empty() ? std::vector<BusyLink>() : busiest_links(run, SIZE_MAX)) {
    const LinkIndex cable = run.model->traffic().origins[link.index].slowest & ~LinkIndex{1};
    if (!usual.contains(cable) || !mended.emplace(cable, usual[cable]).second) continue;
    names.push_back(fmt::format("{} ({}, where its peers have {})", name_of(topology, cable),
                                to_string(link.rate), to_string(BitRate{usual[cable]})));
  }
  if (names.empty()) return;
  remedies.push_back(
      {Advice::Kind::slow_link,
       fmt::format("mend the slow link{} between {}", names.size() > 1 ? "s" : "", first_of(names)),
       [mended](Scenario& scenario) {
         for (const auto& [cable, rate] : mended)
           scenario.topology.set_wire(cable, {{rate}, scenario.topology.links()[cable].latency});
       }});
}

/// A tier of a few links, such as those between sites, that holds the busiest link.
void add_thin_links(const PolicyRun& run, const std::map<Tier, Cables>& tiers,
                    std::vector<Remedy>& remedies) {
  constexpr std::size_t kFew = 6;
  const std::vector<BusyLink> busiest = busiest_links(run, 1);
  if (busiest.empty() || tiers.size() == 1) return;
  const LinkIndex cable = run.model->traffic().origins[busiest[0].index].slowest & ~LinkIndex{1};
  for (const auto& [tier, cables] : tiers) {
    if (tier.first == 0 || cables.size() > kFew || std::ranges::count(cables, cable) == 0) continue;
    std::vector<std::string> names;
    for (const LinkIndex one : cables) names.push_back(name_of(run.model->scenario().topology, one));
    remedies.push_back(
        {Advice::Kind::slow_link,
         fmt::format("double the thin link{} between {}", names.size() > 1 ? "s" : "", first_of(names)),
         [cables = cables](Scenario& scenario) { double_rates(scenario.topology, cables); }});
  }
}

}  // namespace

std::string first_of(std::vector<std::string> names) {
  constexpr std::size_t kMostNamed = 3;
  if (names.size() > kMostNamed) {
    names[kMostNamed] = fmt::format("and {} more", names.size() - kMostNamed);
    names.resize(kMostNamed + 1);
  }
  return join(names, "; ");
}

void add_network_remedies(const PolicyRun& run, std::vector<Remedy>& remedies) {
  const std::map<Tier, Cables> tiers = tiers_of(run.model->scenario().topology);
  const std::size_t before = remedies.size();
  add_slow_links(run, tiers, remedies);
  if (remedies.size() == before) add_thin_links(run, tiers, remedies);
  if (run.model->traffic().is_hashed) {
    remedies.push_back({Advice::Kind::spraying,
                        "end the hash collisions that remain, with adaptive routing or packet spraying",
                        [](Scenario& scenario) { scenario.topology.rules.routing = Routing::spraying; }});
  }
  remedies.push_back(
      {Advice::Kind::bandwidth, "double the bandwidth of the whole network", [tiers](Scenario& scenario) {
         for (const auto& [tier, cables] : tiers) double_rates(scenario.topology, cables);
       }});
}

}  // namespace echelon::sim
