#include "sim/collectives/collectives.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

namespace echelon::sim {
namespace {

/// An operation's GPUs on one host.
struct Stop {
  std::vector<GpuIndex> gpus;
  std::vector<std::size_t> doors;  // The first of them at each NIC.

  GpuIndex gpu(int rail, std::size_t step = 0) const { return gpus[(doors[rail] + step) % gpus.size()]; }
};

struct Tour {
  std::vector<Stop> stops;
  int rails = 1;
};

Tour tour_of(const Topology& topology, std::span<const GpuIndex> gpus) {
  Tour tour;
  std::unordered_map<std::uint32_t, std::size_t> stop_of_host;
  for (const GpuIndex gpu : gpus) {
    // Ranks that share a one-GPU host are visited as they are listed.
    const bool as_listed = topology.host_of(gpu).shape.gpus == 1;
    const std::size_t next = tour.stops.size();
    const std::size_t index =
        as_listed ? next : stop_of_host.try_emplace(topology.host_index_of(gpu), next).first->second;
    if (index == next) tour.stops.emplace_back();
    tour.stops[index].gpus.push_back(gpu);
  }
  std::size_t rails = gpus.size();
  for (Stop& stop : tour.stops) {
    std::sort(stop.gpus.begin(), stop.gpus.end());
    for (std::size_t i = 0; i < stop.gpus.size(); ++i) {
      if (i == 0 || topology.nic_of(stop.gpus[i]) != topology.nic_of(stop.gpus[i - 1]))
        stop.doors.push_back(i);
    }
    rails = std::min(rails, stop.doors.size());
  }
  if (tour.stops.size() > 1) tour.rails = static_cast<int>(rails);
  return tour;
}

void add_ring(TrafficBuilder& builder, std::span<const GpuIndex> gpus, int iterations) {
  const auto [stops, rails] = tour_of(builder.topology(), gpus);
  const double hops_crossed =
      iterations * (1 - 1.0 / static_cast<double>(gpus.size()));  // Of each, by every byte.
  for (int rail = 0; rail < rails; ++rail) {
    double iteration = 0;
    for (std::uint32_t i = 0; i < stops.size(); ++i) {
      const Stop& stop = stops[i];
      for (std::size_t step = 0; step < stop.gpus.size(); ++step) {
        const double latency = builder.hop(stop.gpu(rail, step), stop.gpu(rail, step + 1));
        // The last GPU writes towards the rail's NIC as a part of the hop to the next host.
        if (step + 1 < stop.gpus.size() || stops.size() == 1) iteration += latency;
      }
      const std::uint32_t next = (i + 1) % stops.size();
      iteration += builder.hop(stop.gpu(rail), stops[next].gpu(rail), 1, rail,
                               {i, next, static_cast<std::uint32_t>(iterations * (gpus.size() - 1)),
                                static_cast<std::uint32_t>(stop.gpus.size())});
    }
    builder.end_flow(hops_crossed / rails, hops_crossed * iteration);
  }
  const Topology& topology = builder.topology();
  builder.add_limits(
      topology.rules.ring_step * hops_crossed * gpus.size(),
      topology.rules.ring_rate ? hops_crossed / topology.rules.ring_rate->bytes_per_second() : 0);
}

/// A ring without its last hop, which every byte crosses once.
void add_chain(TrafficBuilder& builder, std::span<const GpuIndex> gpus, bool towards_first) {
  const auto [stops, rails] = tour_of(builder.topology(), gpus);
  for (int rail = 0; rail < rails; ++rail) {
    const auto hop = [&](GpuIndex from, GpuIndex to, std::uint32_t stop) {
      return towards_first ? builder.hop(to, from, 1, rail, {stop + 1, stop})
                           : builder.hop(from, to, 1, rail, {stop, stop + 1});
    };
    double latency = 0;
    for (std::uint32_t i = 0; i < stops.size(); ++i) {
      for (std::size_t step = 1; step < stops[i].gpus.size(); ++step)
        latency += hop(stops[i].gpu(rail, step - 1), stops[i].gpu(rail, step), i);
      if (i + 1 < stops.size()) latency += hop(stops[i].gpu(rail), stops[i + 1].gpu(rail), i);
    }
    builder.end_flow(1.0 / rails, latency);
  }
}

/// In a tree over 0 .. count - 1 whose root is 0 and whose leaves are the odd numbers.
std::size_t parent_of(std::size_t node, std::size_t count) {
  const std::size_t bit = std::size_t{1} << std::countr_zero(node);
  const std::size_t above = (node ^ bit) | bit << 1;
  return above < count ? above : node ^ bit;
}

}  // namespace

void add_operation(TrafficBuilder& builder, TransferKind kind, std::span<const GpuIndex> gpus) {
  if (kind == TransferKind::send) return builder.end_flow(1, builder.hop(gpus[0], gpus[1]));
  if (is_rooted(kind)) return add_chain(builder, gpus, kind == TransferKind::reduce);
  if (kind != TransferKind::alltoall) return add_ring(builder, gpus, kind == TransferKind::allreduce ? 2 : 1);
  double latency = 0;
  for (const GpuIndex from : gpus) {
    for (const GpuIndex to : gpus) latency = std::max(latency, builder.hop(from, to));
  }
  builder.end_flow(1.0 / static_cast<double>(gpus.size()), latency);
}

void add_uneven_alltoall(TrafficBuilder& builder, std::span<const GpuIndex> gpus,
                         std::span<const float> splits) {
  const float largest = std::ranges::max(splits);
  double latency = 0;
  for (std::size_t pair = 0; pair < splits.size(); ++pair) {
    if (splits[pair] > 0)
      latency = std::max(
          latency, builder.hop(gpus[pair / gpus.size()], gpus[pair % gpus.size()], splits[pair] / largest));
  }
  builder.keep_links_apart();
  builder.end_flow(largest, latency);
}

bool can_use_nvls(const Topology& topology, std::span<const GpuIndex> gpus) {
  return topology.rules.nvls && std::ranges::all_of(tour_of(topology, gpus).stops, [&](const Stop& stop) {
           return stop.gpus.size() > 2 && topology.nvlink_of(stop.gpus[0]);
         });
}

void add_tree_allreduce(TrafficBuilder& builder, std::span<const GpuIndex> gpus, bool nvls) {
  constexpr float kNvlsEfficiency = 0.85F;  // NCCL's own figure for Hopper.
  const auto [stops, rails] = tour_of(builder.topology(), gpus);
  const std::size_t count = stops.size();
  for (int rail = 0; rail < rails; ++rail) {
    const auto both_ways = [&](GpuIndex one, GpuIndex other, float load, Relay there = {}, Relay back = {}) {
      const double latency = builder.hop(one, other, load, rail, there);
      return latency + builder.hop(other, one, load, rail, back);
    };
    double chain = 0;
    for (const Stop& stop : stops) {
      double own = 0;
      // A GPU gives the switch all of its data and takes all of the result, and also reduces its own share.
      const float load = (1 + 1 / static_cast<float>(stop.gpus.size())) / kNvlsEfficiency;
      for (std::size_t gpu = 0; nvls && gpu < stop.gpus.size(); ++gpu)
        own = 2 * builder.hop_to_the_switch(stop.gpus[gpu], load);
      for (std::size_t step = 1; !nvls && step < stop.gpus.size(); ++step)
        own += both_ways(stop.gpu(rail, step - 1), stop.gpu(rail, step), 1);
      chain = std::max(chain, own);
    }
    double deepest = 0;
    for (const bool second : {false, true}) {
      // The second tree is the first one mirrored or shifted, so that its inner nodes are the other's leaves.
      const auto gpu_at = [&, &stops = stops](std::size_t node) {
        return stops[!second ? node : count % 2 == 0 ? count - 1 - node : (node + 1) % count].gpu(rail);
      };
      std::vector<double> to_parent(count);
      // Sums go up the tree, and the root sends the result down.
      const auto sum_at = [&](std::size_t node) {
        return static_cast<std::uint32_t>(4 * node + (second ? 2 : 0));
      };
      const auto result_at = [&](std::size_t node) { return sum_at(node) + (node > 0 ? 1 : 0); };
      for (std::size_t node = 1; node < count; ++node) {
        const std::size_t parent = parent_of(node, count);
        to_parent[node] = both_ways(gpu_at(node), gpu_at(parent), 0.5F, {sum_at(node), sum_at(parent)},
                                    {result_at(parent), result_at(node)});
      }
      for (std::size_t leaf = 1; leaf < count; ++leaf) {
        double depth = 0;
        for (std::size_t node = leaf; node != 0; node = parent_of(node, count)) depth += to_parent[node];
        deepest = std::max(deepest, depth);
      }
    }
    builder.end_flow(1.0 / rails, chain + deepest);
  }
  builder.add_limits(builder.topology().rules.tree_step * std::bit_width(count - 1), 0);
}

}  // namespace echelon::sim
