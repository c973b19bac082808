#include "sim/collectives/traffic_builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/hash.h"
#include "base/input_error.h"
#include "base/text.h"

namespace echelon::sim {

TrafficBuilder::TrafficBuilder(const Topology& topology, bool steer, PathOptions options)
    : topology_(topology),
      router_(topology),
      steer_(steer),
      draw_(options.draw),
      in_packets_(options.in_packets),
      link_position_(topology.links().size(), kNone),
      pattern_load_(topology.links().size()),
      steered_load_(steer ? topology.links().size() : 0),
      latest_gate_(topology.names().size(), kNone) {
  if (!steer && !in_packets_ && options.paths != 1 && topology.rules.routing == Routing::ecmp)
    spread_.emplace(topology, router_, options.paths);
}

void TrafficBuilder::begin_pattern(TransferKind kind, std::size_t gpus, double bytes) {
  pattern_ = {.first_flow = static_cast<std::uint32_t>(traffic_.flows.size()),
              .latency = topology_.rules.launch.count()};
  if (spread_) spread_->begin_pattern(kind);
  kind_ = kind;
  gpus_ = gpus;
  pattern_bytes_ = bytes;
}

void TrafficBuilder::add_link(LinkIndex link, float load) {
  add_use(traffic_.link_uses, flow_.first_use, link_position_[link], {link, load});
  if (steer_) steered_load_[link] += pattern_bytes_ * load / topology_.links()[link].rate.bytes_per_second();
}

double TrafficBuilder::add_nvlink(GpuIndex from, GpuIndex to, float load) {
  const auto leaving = topology_.nvlink_of(from);
  if (!leaving) return 0;
  const LinkIndex entering = *topology_.nvlink_of(to) ^ 1;
  add_link(*leaving, load);
  add_link(entering, load);
  const double latency = (topology_.links()[*leaving].latency + topology_.links()[entering].latency).count();
  flows_latencies_ += latency;
  return latency;
}

double TrafficBuilder::hop_to_the_switch(GpuIndex gpu, float load) { return add_nvlink(gpu, gpu, load); }

/// Returns the hash that it took.
std::uint64_t TrafficBuilder::route(NodeIndex from, NodeIndex to, std::uint64_t connection) {
  constexpr int kSourcePorts = 16;
  std::uint64_t best = connection;
  std::pair least{kInfinity, kInfinity};  // The worst link's time, and then the sum over the links.
  for (int port = 0; steer_ && port < kSourcePorts; ++port) {
    path_.clear();
    router_.route(from, to, connection + port, path_);
    std::pair load{0.0, 0.0};
    for (std::size_t i = 1; i + 1 < path_.size(); ++i)
      load = {std::max(load.first, steered_load_[path_[i]]), load.second + steered_load_[path_[i]]};
    if (load < least) std::tie(least, best) = std::pair{load, connection + port};
    if (load.first == 0) break;
  }
  path_.clear();
  router_.route(from, to, best, path_);
  return best;
}

double TrafficBuilder::add_network(NodeIndex from, NodeIndex to, std::uint64_t connection, float load,
                                   double part) {
  const std::uint64_t hash = route(from, to, connection);
  if (in_packets_) traffic_.hashes.push_back(hash);
  if (topology_.rules.routing == Routing::spraying) {
    for (const auto [link, share] : router_.spray(from, to)) add_link(link, share * load);
  } else if (const std::size_t paths =
                 spread_ ? spread_->paths_of(from, to, connection, path_, pattern_bytes_ * load, part) : 1;
             paths > 1) {
    spreading_.push_back({from, to, connection, paths, load});
  } else {
    if (spread_) spread_->add(path_, pattern_bytes_ * load);
    for (const LinkIndex link : path_) add_link(link, load);
  }
  const std::uint32_t gate = gate_of(from, path_[0]);
  add_use(traffic_.gate_uses, flow_.first_gate, gate_position_[gate], {gate, load});
  double latency = 0;
  for (const LinkIndex link : path_) latency += topology_.links()[link].latency.count();
  return latency;
}

void TrafficBuilder::add_use(std::vector<LinkUse>& uses, std::size_t first, std::uint32_t& position,
                             LinkUse use) {
  if (position != kNone && position >= first) {
    uses[position].load += use.load;
  } else {
    position = uses.size();
    uses.push_back(use);
  }
}

void TrafficBuilder::begin_job(std::uint32_t job) {
  job_ = job;
  if (spread_) spread_->begin_job();
  first_gate_of_job_ = traffic_.gates.size();
}

std::uint32_t TrafficBuilder::gate_of(NodeIndex nic, LinkIndex uplink) {
  for (std::uint32_t gate = latest_gate_[nic]; gate != kNone && gate >= first_gate_of_job_;
       gate = earlier_gate_[gate]) {
    if (traffic_.gates[gate].link == uplink) return gate;
  }
  earlier_gate_.push_back(std::exchange(latest_gate_[nic], traffic_.gates.size()));
  gate_position_.push_back(kNone);
  traffic_.gates.push_back({uplink, topology_.links()[uplink].rate.bytes_per_second()});
  return latest_gate_[nic];
}

double TrafficBuilder::hop(GpuIndex from, GpuIndex to, float load, int rail, Relay relay) {
  constexpr std::size_t kMostPeersWithSeveralChannels = 64;
  constexpr double kSendsShareOfABuffer = 0.25;
  const auto inside = [&](GpuIndex one, GpuIndex other) {
    return one == other ? 0 : add_nvlink(one, other, load);
  };
  if (topology_.host_index_of(from) == topology_.host_index_of(to)) return inside(from, to);
  const auto crossing = router_.crossing(from, to);
  if (!crossing) {
    throw InputError(fmt::format("no links lead from {} to {}; connect them, or change the placement",
                                 quote(topology_.host_of(from).name), quote(topology_.host_of(to).name)));
  }
  pattern_.leaves_hosts = true;
  const TrafficRules& rules = topology_.rules;
  const bool is_pairwise = kind_ == TransferKind::send || kind_ == TransferKind::alltoall;
  const int channels = is_pairwise && gpus_ > kMostPeersWithSeveralChannels ? 1 : rules.channels;
  const int connections = rules.routing == Routing::ecmp || in_packets_ ? channels * rules.queue_pairs : 1;
  if (in_packets_)
    traffic_.hops.push_back({from, crossing->exit, crossing->entry, to, load,
                             is_pairwise ? Hop::Carries::sends : Hop::Carries::collectives, relay, channels,
                             rules.queue_pairs, traffic_.hashes.size()});
  const double peers = kind_ == TransferKind::alltoall
                           ? std::max(static_cast<double>(gpus_) - topology_.host_of(from).shape.gpus, 1.0)
                           : 1;
  const double leaving = inside(from, crossing->exit);
  double latency = 0;
  for (int number = 0; number < connections; ++number) {
    const std::uint64_t connection =
        mix(mix(job_, from), rail + number * HostShape::kMostGpus) + (draw_ << 32);
    latency = std::max(
        latency, add_network(topology_.nic_of(crossing->exit), topology_.nic_of(crossing->entry), connection,
                             load / static_cast<float>(connections), 1 / (connections * peers)));
  }

  flows_latencies_ += latency;
  flows_network_latencies_ += latency;

  double per_byte = 0;
  if (rules.buffer && !in_packets_)
    per_byte = 2 * latency / channels / static_cast<double>(rules.buffer->count) /
               (is_pairwise ? kSendsShareOfABuffer : 1);
  const std::optional<BitRate> rate =
      crossing->exit != from && rules.relay_rate ? rules.relay_rate : rules.send_rate;
  if (is_pairwise && rate) per_byte = std::max(per_byte, 1 / rate->bytes_per_second());
  flows_least_per_byte_ = std::max(flows_least_per_byte_, load * per_byte);
  return leaving + latency + inside(crossing->entry, to);
}

void TrafficBuilder::end_flow(double share, double latency) {
  for (const auto& [from, to, connection, paths, load] : std::exchange(spreading_, {})) {
    for (const auto [link, part] : spread_->split(from, to, connection, paths, pattern_bytes_ * load)) {
      if (part > 0) add_link(link, part * load);
    }
  }
  const auto uses = static_cast<std::uint32_t>(traffic_.link_uses.size());
  const auto gates = static_cast<std::uint32_t>(traffic_.gate_uses.size());
  if (uses == flow_.first_use) return;
  if (in_packets_) {
    traffic_.crossings.push_back(
        {flows_first_hop_, traffic_.hops.size() - flows_first_hop_,
         flows_latencies_ > 0 ? latency * flows_network_latencies_ / flows_latencies_ : 0});
    flows_first_hop_ = traffic_.hops.size();
  }
  flows_latencies_ = flows_network_latencies_ = 0;
  latency += topology_.rules.launch.count();
  traffic_.flows.push_back(
      {flow_.first_use, uses - flow_.first_use, flow_.first_gate, gates - flow_.first_gate, share, latency});
  flow_ = {.first_use = uses, .first_gate = gates};
  ++pattern_.flow_count;
  add_limits({}, share * std::exchange(flows_least_per_byte_, 0));
  pattern_.latency = std::max(pattern_.latency, latency);
  if (uses > kMostLinkUses)
    throw InputError(fmt::format("the jobs' routes are above the limit of {} links in all", kMostLinkUses));
}

void TrafficBuilder::add_limits(Seconds fill, double least_per_byte) {
  if (!pattern_.leaves_hosts) return;
  pattern_.fill = std::max(pattern_.fill, fill.count());
  pattern_.least_per_byte = std::max(pattern_.least_per_byte, least_per_byte);
}

void TrafficBuilder::add_gpu_work() {
  if (kind_ == TransferKind::send) return;
  const TrafficRules& rules = topology_.rules;
  if (pattern_.flow_count > 0) pattern_.ramp = rules.ramp.count();
  if (rules.copy && !is_rooted(kind_))
    pattern_.copy_per_byte = 1 / (rules.copy->bytes_per_second() * static_cast<double>(gpus_));
}

std::uint32_t TrafficBuilder::end_pattern() {
  add_gpu_work();
  for (const FlowShape& flow : traffic_.flows_of(pattern_)) {
    for (const auto [link, load] : traffic_.links_of(flow)) pattern_load_[link] += flow.share * load;
  }
  for (const FlowShape& flow : traffic_.flows_of(pattern_)) {
    for (const LinkUse& use : traffic_.links_of(flow)) {
      const double load = std::exchange(pattern_load_[use.link], 0);
      if (load > 0)
        pattern_.seconds_per_byte =
            std::max(pattern_.seconds_per_byte, load / topology_.links()[use.link].rate.bytes_per_second());
    }
  }
  traffic_.patterns.push_back(pattern_);
  return static_cast<std::uint32_t>(traffic_.patterns.size() - 1);
}

void TrafficBuilder::keep_every_link() {
  const std::vector<Link>& links = topology_.links();
  for (LinkIndex link = 0; link < links.size(); ++link) {
    traffic_.capacities.push_back(links[link].rate.bytes_per_second());
    traffic_.origins.push_back({link, 1});
  }
  for (const FlowShape& flow : traffic_.flows) {
    std::ranges::stable_partition(std::span(traffic_.link_uses).subspan(flow.first_use, flow.use_count),
                                  [&](const LinkUse& use) { return links[use.link].inside_host; });
  }
}

/// A hash of each link's flows shows which carry the same.
void TrafficBuilder::merge_links(bool merge) {
  std::vector<std::uint64_t> signatures(topology_.links().size());
  for (std::size_t flow = 0; flow < traffic_.flows.size(); ++flow) {
    const bool merges = merge && !std::ranges::binary_search(flows_kept_apart_, flow);
    for (const auto [link, load] : traffic_.links_of(traffic_.flows[flow]))
      signatures[link] += mix(merges ? flow : mix(flow, link), std::bit_cast<std::uint32_t>(load));
  }

  std::vector<std::uint32_t> merged(signatures.size(), kNone);
  std::vector<std::pair<std::uint64_t, LinkIndex>> fresh;
  for (const FlowShape& flow : traffic_.flows) {
    // Links with the same flows have the same first one.
    fresh.clear();
    for (const LinkUse& use : traffic_.links_of(flow)) {
      if (merged[use.link] == kNone) fresh.emplace_back(signatures[use.link], use.link);
    }
    std::sort(fresh.begin(), fresh.end());
    for (std::size_t i = 0; i < fresh.size(); ++i) {
      if (i == 0 || fresh[i].first != fresh[i - 1].first) {
        traffic_.capacities.push_back(kInfinity);
        traffic_.origins.push_back({});
      }
      const LinkIndex link = fresh[i].second;
      const double capacity = topology_.links()[link].rate.bytes_per_second();
      if (capacity < traffic_.capacities.back()) traffic_.origins.back().slowest = link;
      traffic_.capacities.back() = std::min(traffic_.capacities.back(), capacity);
      ++traffic_.origins.back().count;
      merged[link] = traffic_.origins.size() - 1;
    }
  }

  std::uint32_t kept = 0;
  for (FlowShape& flow : traffic_.flows) {
    const std::uint32_t first = kept;
    for (const auto [link, load] : traffic_.links_of(flow)) {
      if (traffic_.origins[merged[link]].slowest == link) traffic_.link_uses[kept++] = {merged[link], load};
    }
    flow.first_use = first;
    flow.use_count = kept - first;
  }
  traffic_.link_uses.resize(kept);
  for (GateSite& gate : traffic_.gates) gate.link = merged[gate.link];
}

Traffic TrafficBuilder::finish(bool merge) && {
  in_packets_ ? keep_every_link() : merge_links(merge);
  traffic_.is_hashed = topology_.rules.routing == Routing::ecmp && router_.has_chosen();
  return std::move(traffic_);
}

}  // namespace echelon::sim
