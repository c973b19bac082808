#include "sim/stream/gpu_pool.h"

namespace echelon::sim {

GpuPool::GpuPool(const Topology& topology) : topology_(topology), is_free_(topology.gpu_count(), true) {
  for (const Host& host : topology.hosts()) free_in_host_.push_back(host.shape.gpus);
}

void GpuPool::set_free(const std::vector<GpuIndex>& gpus, bool is_free) {
  for (const GpuIndex gpu : gpus) {
    if (is_free_[gpu] != is_free) free_in_host_[topology_.host_index_of(gpu)] += is_free ? 1 : -1;
    is_free_[gpu] = is_free;
  }
}

std::vector<GpuIndex> GpuPool::first_free(const std::vector<std::size_t>& hosts, int ranks) const {
  std::vector<GpuIndex> gpus;
  for (const std::size_t index : hosts) {
    const Host& host = topology_.hosts()[index];
    for (GpuIndex gpu = host.first_gpu; gpu < host.first_gpu + host.shape.gpus && std::ssize(gpus) < ranks;
         ++gpu) {
      if (is_free_[gpu]) gpus.push_back(gpu);
    }
  }
  return gpus;
}

std::optional<std::vector<GpuIndex>> GpuPool::choose(int ranks) const {
  const std::vector<Host>& hosts = topology_.hosts();
  std::optional<std::size_t> fullest;
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    if (free_in_host_[host] >= ranks && (!fullest || free_in_host_[host] < free_in_host_[*fullest]))
      fullest = host;
  }
  if (fullest) return first_free({*fullest}, ranks);

  std::vector<std::size_t> empty;
  std::vector<std::size_t> run;
  std::vector<std::size_t> best;
  int gpus_in_the_run = 0;
  for (std::size_t host = 0; host <= hosts.size(); ++host) {
    if (host < hosts.size() && free_in_host_[host] == hosts[host].shape.gpus) {
      empty.push_back(host);
      run.push_back(host);
      gpus_in_the_run += free_in_host_[host];
      continue;
    }
    if (gpus_in_the_run >= ranks && (best.empty() || run.size() < best.size())) best = run;
    run.clear();
    gpus_in_the_run = 0;
  }
  std::vector<GpuIndex> gpus = first_free(best.empty() ? empty : best, ranks);
  return std::ssize(gpus) == ranks ? std::optional(std::move(gpus)) : std::nullopt;
}

}  // namespace echelon::sim
