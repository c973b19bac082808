#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "workload/scenario/readers.h"

namespace echelon {
namespace {

/// A job that straddled hosts only because of its neighbour would be slower than anyone would run it.
std::int64_t first_gpu_for(int ranks, std::int64_t next, std::int64_t host_begin, std::int64_t host_end) {
  return next == host_begin || next + ranks <= host_end ? next : host_end;
}

}  // namespace

int ClusterDemand::hosts_needed(int gpus_per_host) const {
  std::int64_t next = 0;
  for (const int ranks : jobs) {
    const std::int64_t begin = next / gpus_per_host * gpus_per_host;
    next = first_gpu_for(ranks, next, begin, begin + gpus_per_host) + ranks;
  }
  return static_cast<int>(
      std::clamp<std::int64_t>((next + gpus_per_host - 1) / gpus_per_host, hosts, INT32_MAX / 2));
}

Placer::Placer(const Topology& topology)
    : topology_(topology), router_(topology), named_(topology.hosts().size()) {}

void Placer::add_demand(const YamlField& job, int ranks, ClusterDemand& demand) {
  const auto placement = job.find("placement");
  if (!placement) return demand.jobs.push_back(ranks);
  for (const YamlField& entry : placement->items()) {
    const std::string name = entry.text();
    const auto number =
        name.starts_with('h') ? parse_integer(name.substr(1, name.find('/') - 1)) : std::nullopt;
    if (number && *number >= 0 && *number < kMostRanks)
      demand.hosts = std::max(demand.hosts, static_cast<int>(*number) + 1);
  }
}

GpuIndex Placer::first_gpu_after(GpuIndex next, int ranks) const {
  if (next >= topology_.gpu_count()) return next;
  const Host& host = topology_.host_of(next);
  return first_gpu_for(ranks, next, host.first_gpu, host.first_gpu + host.shape.gpus);
}

bool Placer::has_room_for(const ClusterDemand& demand) const {
  GpuIndex next = 0;
  return std::ranges::all_of(demand.jobs, [&](int ranks) {
    next = first_gpu_after(next, ranks) + ranks;
    return next <= topology_.gpu_count();
  });
}

GpuIndex Placer::read_gpu(const YamlField& entry) {
  const std::string name = entry.text();
  if (const Host* host = topology_.find_host(name))
    return host->first_gpu + named_[topology_.host_index_of(host->first_gpu)]++ % host->shape.gpus;
  const std::size_t mark = name.rfind("/gpu");
  if (const Host* host = mark == std::string::npos ? nullptr : topology_.find_host(name.substr(0, mark))) {
    const auto gpu = parse_integer(name.substr(mark + 4));
    if (gpu && *gpu >= 0 && *gpu < host->shape.gpus) return host->first_gpu + *gpu;
    entry.fail(fmt::format("there is no {}; that host's GPUs count from 0 to {}", quote(name),
                           host->shape.gpus - 1));
  }
  if (topology_.find_node(name)) entry.fail(quote(name) + " is a switch or a NIC; ranks run on hosts");
  std::vector<std::string> names;
  for (const Host& host : topology_.hosts()) names.push_back(host.name);
  entry.fail("the topology has no " + quote(name) + "; " + suggest(name, names));
}

std::vector<GpuIndex> Placer::place(const YamlField& job, int ranks) {
  std::vector<GpuIndex> gpus;
  if (const auto placement = job.find("placement")) {
    for (const YamlField& entry : placement->items()) gpus.push_back(read_gpu(entry));
    if (std::ssize(gpus) != ranks)
      placement->fail(fmt::format("the job has {} ranks but 'placement' lists {}", ranks, gpus.size()));
  } else {
    next_gpu_ = first_gpu_after(next_gpu_, ranks);
    const auto left = static_cast<std::int64_t>(topology_.gpu_count() - next_gpu_);
    if (left < ranks) {
      job.fail(fmt::format("the job has {} ranks but the topology has {} {} left; add hosts or a 'placement'",
                           ranks, left,
                           topology_.gpu_count() == topology_.hosts().size() ? "hosts" : "GPUs"));
    }
    while (std::ssize(gpus) < ranks) gpus.push_back(next_gpu_++);
  }
  for (const GpuIndex gpu : gpus) {
    if (router_.crossing(gpus[0], gpu)) continue;
    job.fail(fmt::format("no links lead from {} to {}", quote(topology_.host_of(gpus[0]).name),
                         quote(topology_.host_of(gpu).name)));
  }
  return gpus;
}

}  // namespace echelon
