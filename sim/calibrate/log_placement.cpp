#include "sim/calibrate/log_placement.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "sim/compare/lone_operation.h"
#include "workload/topology/generators.h"
#include "workload/topology/router.h"

namespace echelon::sim {
namespace {

using ListedRanks = std::vector<NcclOutput::Rank>;

/// A real run reaches between these shares of the speed that its placement has in an unfitted topology.
constexpr double kLeastSpeed = 0.25;
constexpr double kMostSpeed = 1.15;

struct Placed {
  std::optional<Topology> grown;
  std::vector<GpuIndex> gpus;
};

std::optional<Topology> grown_to(const Topology& topology, std::size_t hosts, std::size_t gpus) {
  if (!topology.recipe || !topology.recipe->grows) return std::nullopt;
  Clos clos = *topology.recipe;
  clos.hosts = static_cast<int>(std::max(hosts, (gpus + clos.host.gpus - 1) / clos.host.gpus));
  if (clos.hosts <= topology.recipe->hosts || 1.0 * clos.hosts * clos.host.gpus > kMostRanks ||
      clos.link_bound() > Topology::kMostLinks)
    return std::nullopt;
  Topology grown = clos.build();
  grown.rules = topology.rules;
  return grown;
}

/// nccl-tests prints a host's name without its domain.
std::vector<const Host*> hosts_for(const std::vector<std::string>& names, const Topology& topology) {
  const auto short_name = [](const std::string& name) { return lowercase(name.substr(0, name.find('.'))); };
  std::map<std::string, const Host*> unused;
  for (const Host& host : topology.hosts()) unused.try_emplace(short_name(host.name), &host);
  std::vector<const Host*> hosts;
  for (const std::string& name : names) {
    if (const auto entry = unused.extract(short_name(name))) hosts.push_back(entry.mapped());
  }
  if (hosts.size() == names.size()) return hosts;
  hosts.clear();
  for (std::size_t index = 0; index < names.size(); ++index) hosts.push_back(&topology.hosts()[index]);
  return hosts;
}

Placed place_listed(const ListedRanks& ranks, const std::string& file, const Topology& given) {
  std::vector<std::string> names;
  std::map<std::string_view, std::vector<std::size_t>> ranks_on;
  for (std::size_t at = 0; at < ranks.size(); ++at) {
    if (!ranks_on.contains(ranks[at].host)) names.push_back(ranks[at].host);
    ranks_on[ranks[at].host].push_back(at);
  }
  Placed placed{grown_to(given, names.size(), ranks.size()), std::vector<GpuIndex>(ranks.size())};
  const Topology& topology = placed.grown ? *placed.grown : given;
  const auto misfit = [&](const std::string& needs, std::size_t has) {
    return InputError({file}, fmt::format("ran on {}, and the topology has {}", needs, has));
  };
  if (topology.gpu_count() < ranks.size()) throw misfit(counted(ranks.size(), "GPU"), topology.gpu_count());
  if (topology.hosts().size() < names.size())
    throw misfit(counted(names.size(), "host"), topology.hosts().size());
  const std::vector<const Host*> hosts = hosts_for(names, topology);
  for (std::size_t index = 0; index < hosts.size(); ++index) {
    const Host& host = *hosts[index];
    const std::vector<std::size_t>& own = ranks_on[names[index]];
    if (std::ssize(own) > host.shape.gpus)
      throw misfit(counted(own.size(), "GPU") + " of a host", host.shape.gpus);
    // A rank that is shown only its own GPU calls it device 0.
    std::set<int> devices;
    for (const std::size_t at : own) devices.insert(ranks[at].device);
    const bool are_true = devices.size() == own.size() && *devices.rbegin() < host.shape.gpus;
    for (std::size_t place = 0; place < own.size(); ++place)
      placed.gpus[own[place]] = host.first_gpu + (are_true ? ranks[own[place]].device : place);
  }
  const Router router(topology);
  for (const GpuIndex gpu : placed.gpus) {
    if (!router.crossing(placed.gpus[0], gpu))
      throw InputError({file}, "needs the topology's host " + quote(topology.host_of(gpu).name) +
                                   ", which cannot be reached");
  }
  return placed;
}

/// As launchers place them: the first `each` ranks on the first host, and so on.
ListedRanks in_blocks(int ranks, int each) {
  ListedRanks listed;
  listed.reserve(ranks);
  // No host has a name with a space, so these are matched in their order.
  for (int rank = 0; rank < ranks; ++rank)
    listed.push_back({rank, 0, fmt::format("host {}", rank / each), rank % each});
  return listed;
}

bool allows_blocks_of(const ListedRanks& listed, int each) {
  const auto contradict = [&](const NcclOutput::Rank& one, const NcclOutput::Rank& other) {
    return (one.host == other.host) != (one.number / each == other.number / each);
  };
  return std::ranges::adjacent_find(listed, contradict) == listed.end() &&
         std::ranges::all_of(listed, [&](const NcclOutput::Rank& rank) {
           return rank.device == 0 || rank.device == rank.number % each;
         });
}

/// How many ranks a host may have had, most first.
std::vector<int> block_sizes_for(const NcclLog& log, const Topology& topology) {
  const int full = std::min(log.ranks, topology.hosts()[0].shape.gpus);
  std::vector<int> sizes;
  for (int each = full; each >= 1; --each) {
    const bool has_hosts =
        (topology.recipe && topology.recipe->grows) || log.ranks / each <= std::ssize(topology.hosts());
    if ((each == full || (log.ranks % each == 0 && has_hosts)) && allows_blocks_of(log.listed, each))
      sizes.push_back(each);
  }
  return sizes;
}

/// An NVLink is about ten times as fast as a NIC, and each further GPU of a host brings another NIC, so the
/// speed often tells.
int ranks_on_each_host(const NcclLog& log, const Topology& topology) {
  const std::vector<int> sizes = block_sizes_for(log, topology);
  if (sizes.size() == 1) return sizes[0];
  const auto largest =
      std::ranges::max_element(log.rows, {}, [](const NcclLog::Row& row) { return row.size.count; });
  std::vector<int> likely;
  for (const int each : sizes) {
    const Placed placed = place_listed(in_blocks(log.ranks, each), log.file, topology);
    const double speed =
        LoneOperation(placed.grown.value_or(topology), log.kind, placed.gpus).time_of(largest->size) /
        largest->time;
    // The first is the fastest, so it alone can explain a log that outruns them all.
    if (speed > kMostSpeed && each != sizes[0]) break;
    if (speed >= kLeastSpeed) likely.push_back(each);
  }
  if (likely.size() != 1)
    throw InputError({log.file},
                     fmt::format("the log does not say how many hosts its {} ran on, and its speed does "
                                 "not tell; give --hosts",
                                 counted(log.ranks, "rank")));
  return likely[0];
}

}  // namespace

std::vector<GpuIndex> place_ranks(NcclLog& log, std::optional<int> hosts, Topology& topology) {
  ListedRanks ranks = log.listed;
  if (!log.lists_all()) {
    if (hosts && log.ranks % *hosts != 0)
      throw InputError({log.file}, fmt::format("its {} cannot be spread evenly over {}; check --hosts",
                                               counted(log.ranks, "rank"), counted(*hosts, "host")));
    const int each = hosts ? log.ranks / *hosts : ranks_on_each_host(log, topology);
    ranks = in_blocks(log.ranks, each);
    if (!hosts)
      log.notes.push_back(fmt::format("Taken: {} on {} (--hosts).", counted(log.ranks, "rank"),
                                      counted((log.ranks + each - 1) / each, "host")));
  }
  Placed placed = place_listed(ranks, log.file, topology);
  if (placed.grown) topology = *std::move(placed.grown);
  return std::move(placed.gpus);
}

}  // namespace echelon::sim
