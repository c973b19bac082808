#include "sim/report/topology_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/text.h"
#include "sim/report/json.h"
#include "sim/report/table.h"
#include "workload/topology/router.h"

namespace echelon::sim {
namespace {

struct Scan {
  /// Counts by what they join, rate and latency.
  std::map<std::tuple<std::string, double, double>, std::size_t> links;
  std::size_t nics = 0;
  std::optional<double> oversubscription;  // The worst, at a switch with both hosts and uplinks.
  std::vector<std::string> warnings;
};

void warn(Scan& scan, const std::vector<std::string>& names, const std::string& what) {
  if (names.empty()) return;
  scan.warnings.push_back(quote(names[0]) +
                          (names.size() > 1 ? fmt::format(" (and {} more)", names.size() - 1) : "") + " " +
                          what);
}

Scan scan_of(const Topology& topology) {
  Scan scan;
  std::vector<bool> is_nic(topology.names().size());
  for (const Host& host : topology.hosts()) {
    std::fill_n(is_nic.begin() + host.first_nic, host.shape.nics, true);
    scan.nics += host.shape.nics;
  }
  std::vector<double> to_hosts(is_nic.size());
  std::vector<double> to_switches(is_nic.size());
  for (const Link& link : topology.links()) {
    (is_nic[link.to] ? to_hosts : to_switches)[link.from] += link.rate.bits_per_second;
    if (link.from > link.to) continue;
    const char* kind = link.inside_host                       ? "NVLink"
                       : is_nic[link.from] && is_nic[link.to] ? "NIC to NIC"
                       : is_nic[link.from] || is_nic[link.to] ? "NIC to switch"
                                                              : "switch to switch";
    ++scan.links[{kind, link.rate.bits_per_second, link.latency.count()}];
  }

  std::vector<std::string> unlinked;
  for (NodeIndex node = 0; node < is_nic.size(); ++node) {
    if (to_hosts[node] + to_switches[node] == 0 && topology.hosts().size() > 1)
      unlinked.push_back(topology.names()[node]);
    if (is_nic[node] || to_hosts[node] == 0 || to_switches[node] == 0) continue;
    scan.oversubscription = std::max(scan.oversubscription.value_or(0), to_hosts[node] / to_switches[node]);
  }
  const Router router(topology);
  std::vector<std::string> unreachable;
  std::vector<std::string> free_inside;
  for (const Host& host : topology.hosts()) {
    if (!router.crossing(0, host.first_gpu)) unreachable.push_back(host.name);
    if (host.shape.gpus > 1 && !host.shape.nvlink) free_inside.push_back(host.name);
  }
  warn(scan, unlinked, "has no link");
  warn(scan, unreachable, "cannot be reached from " + quote(topology.hosts()[0].name));
  warn(scan, free_inside, "has several GPUs and no 'nvlink', so transfers among them take no time");
  return scan;
}

}  // namespace

std::string describe_topology(const Topology& topology) {
  const Scan scan = scan_of(topology);
  std::string text =
      fmt::format("{} on {}, with {}, {} and {}.\n", counted(topology.gpu_count(), "GPU"),
                  counted(topology.hosts().size(), "host"), counted(scan.nics, "NIC"),
                  counted(topology.switch_count(), "switch"), counted(topology.links().size() / 2, "link"));
  Table table({{"links", Table::Align::left}, {"count"}, {"payload rate"}, {"latency"}});
  for (const auto& [kind, count] : scan.links) {
    const auto& [name, rate, latency] = kind;
    table.add({name, std::to_string(count), to_string(BitRate{rate}), to_string(Seconds{latency})});
  }
  if (!scan.links.empty()) text += "\n" + table.render() + "\n";
  if (scan.oversubscription)
    text += *scan.oversubscription < 1.001
                ? "No leaf is oversubscribed.\n"
                : fmt::format("Leaves are oversubscribed by up to {:.3g}:1.\n", *scan.oversubscription);
  constexpr std::array kRoutings{"Connections are hashed over equal paths, and can collide.\n",
                                 "Destinations take equal paths in turn.\n",
                                 "Packets are sprayed over equal paths.\n"};
  text += kRoutings.at(static_cast<std::size_t>(topology.rules.routing));
  for (const std::string& warning : scan.warnings) text += "Warning: " + warning + ".\n";
  return text + (scan.warnings.empty() ? "Every host can reach every other.\n" : "");
}

std::string topology_as_json(const Topology& topology) {
  const Scan scan = scan_of(topology);
  const auto inside = std::count_if(topology.links().begin(), topology.links().end(),
                                    [](const Link& link) { return link.inside_host; });
  return to_line({{"gpus", topology.gpu_count()},
                  {"hosts", topology.hosts().size()},
                  {"switches", topology.switch_count()},
                  {"links", topology.links().size() / 2},
                  {"nvlinks", inside / 2},
                  {"nics", scan.nics},
                  {"oversubscription", scan.oversubscription ? Json(*scan.oversubscription) : Json()},
                  {"warnings", scan.warnings}});
}

}  // namespace echelon::sim
