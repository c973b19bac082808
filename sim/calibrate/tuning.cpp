#include "sim/calibrate/tuning.h"

#include <algorithm>

#include "workload/topology/generators.h"

namespace echelon::sim {
namespace {

constexpr std::array kTimesOfNccl{std::pair{Tuning::launch, &TrafficRules::launch},
                                  std::pair{Tuning::ramp, &TrafficRules::ramp},
                                  std::pair{Tuning::ring_step, &TrafficRules::ring_step},
                                  std::pair{Tuning::tree_step, &TrafficRules::tree_step}};
constexpr std::array kRatesOfNccl{std::pair{Tuning::copy, &TrafficRules::copy},
                                  std::pair{Tuning::ring_rate, &TrafficRules::ring_rate},
                                  std::pair{Tuning::send_rate, &TrafficRules::send_rate},
                                  std::pair{Tuning::relay_rate, &TrafficRules::relay_rate}};

std::vector<bool> nics_of(const Topology& topology) {
  std::vector<bool> is_nic(topology.names().size());
  for (const Host& host : topology.hosts())
    std::fill_n(is_nic.begin() + host.first_nic, host.shape.nics, true);
  return is_nic;
}

/// Past its nominal rate, that rate rises.
Wire scaled(Wire wire, double factor, double latency) {
  constexpr double kLeastEfficiency = 0.01;
  return {{wire.rate.bits_per_second * factor},
          Seconds{latency},
          std::clamp(wire.efficiency * factor, kLeastEfficiency, 1.0)};
}

}  // namespace

Tuning Tuning::of(const Topology& topology) {
  Tuning tuning;
  auto& values = tuning.values;
  const std::vector<bool> is_nic = nics_of(topology);
  for (const Link& link : topology.links()) {
    const Setting rate = link.inside_host ? nvlink_rate : nic_rate;
    if (values[rate] > 0 || !(link.inside_host || is_nic[link.from])) continue;
    values[rate] = link.rate.bytes_per_second();
    values[link.inside_host ? nvlink_latency : nic_latency] = link.latency.count();
  }
  for (const auto& [setting, member] : kTimesOfNccl) values.at(setting) = (topology.rules.*member).count();
  for (const auto& [setting, member] : kRatesOfNccl)
    values.at(setting) = (topology.rules.*member).value_or(BitRate{}).bytes_per_second();
  return tuning;
}

Topology Tuning::applied_to(const Topology& topology) const {
  const Tuning before = of(topology);
  const auto tuned = [&](Wire wire, Setting rate, Setting latency) {
    if (before.values[rate] == 0) return wire;
    return scaled(wire, values[rate] / before.values[rate],
                  values[latency] == before.values[latency] ? wire.latency.count() : values[latency]);
  };
  Topology result;
  if (topology.recipe) {
    Clos clos = *topology.recipe;
    clos.nic = tuned(clos.nic, nic_rate, nic_latency);
    if (clos.host.nvlink) clos.host.nvlink = tuned(*clos.host.nvlink, nvlink_rate, nvlink_latency);
    result = clos.build();
  } else {
    result = topology;
    const std::vector<bool> is_nic = nics_of(topology);
    for (LinkIndex index = 0; index < topology.links().size(); index += 2) {
      const auto& [from, to, rate, latency, inside_host] = topology.links()[index];
      Wire wire = inside_host ? tuned({rate, latency}, nvlink_rate, nvlink_latency)
                              : tuned({rate, latency}, nic_rate, nic_latency);
      if (!inside_host && !is_nic[from] && !is_nic[to]) wire.latency = latency;
      result.set_wire(index, wire);
    }
  }
  result.rules = topology.rules;
  for (const auto& [setting, member] : kTimesOfNccl) result.rules.*member = Seconds{values.at(setting)};
  for (const auto& [setting, member] : kRatesOfNccl) {
    if (values.at(setting) > 0) result.rules.*member = BitRate{8 * values.at(setting)};
  }
  return result;
}

}  // namespace echelon::sim
