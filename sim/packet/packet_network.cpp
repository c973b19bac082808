#include "sim/packet/packet_network.h"

#include <bit>

#include "base/input_error.h"

namespace echelon::sim {
namespace {

/// In seconds. It leaves room for a warm-up and for timers.
constexpr double kLongestRun = 3e6;

/// Only their order matters to a gate, and a policy's keys may be any numbers.
Deadline in_the_same_order(double key) {
  const auto bits = std::bit_cast<std::int64_t>(key);
  return {bits < 0 ? bits ^ INT64_MAX : bits};
}

/// As NCCL's Simple protocol cuts what a channel carries.
void cut_into_messages(const Hop& hop, Bytes buffer, MessageStream& stream) {
  constexpr std::uint64_t kSmallestSlice = 32 << 10;
  const std::uint64_t step = std::clamp<std::uint64_t>(buffer.count / Channel::kSteps, 1, 1 << 28);
  if (hop.carries == Hop::Carries::sends) {
    stream.message_bytes = std::max<std::uint64_t>(step / 4, 1);
  } else if (hop.relay.ring_steps == 0) {
    stream.message_bytes = std::min(std::max(stream.bytes / Channel::kSteps / 2, kSmallestSlice), step);
  } else {
    // Each GPU of a ring is one chunk ahead of the last. A chunk is two slices, of two steps each.
    const std::uint64_t at_each_step = (stream.bytes + hop.relay.ring_steps - 1) / hop.relay.ring_steps;
    const std::uint64_t chunks = (at_each_step + 4 * step - 1) / (4 * step);
    const std::uint64_t slices = at_each_step > kSmallestSlice ? 2 : 1;
    stream.message_bytes = (at_each_step + chunks * slices - 1) / (chunks * slices);
    stream.steps = 2;
    stream.lead = slices * hop.relay.gpus;
  }
}

}  // namespace

PacketNetwork::PacketNetwork(const Topology& topology, const Traffic& traffic, Options options)
    : topology_(topology),
      traffic_(traffic),
      options_(std::move(options)),
      events_(options_.seed),
      nics_(topology, options_.classes, events_),
      hosts_(nics_, traffic, options_.plugins),
      inside_(traffic, false),
      inside_shapes_(traffic.flows) {
  for (FlowShape& shape : inside_shapes_) {
    shape.use_count = std::ranges::count_if(
        traffic.links_of(shape), [&](const LinkUse& use) { return topology.links()[use.link].inside_host; });
  }
}

void PacketNetwork::begin_the_run() {
  began_ = events_.now();
  nics_.switches.reset_counters();
  nics_.start_the_faults();
}

FlowId PacketNetwork::start(const FlowShape& shape, double bytes, const Treatment& treatment,
                            const Origin& origin, double now) {
  // An idle network's own timers are not worth stopping for, so some may still be due.
  const Picoseconds time = began_ + picoseconds_of(Seconds{now});
  while (events_.next() < time) events_.run_next();
  events_.move_to(time);
  if (unused_.empty()) {
    unused_.push_back(flows_.size());
    flows_.emplace_back();
  }
  Flow& flow = flows_[unused_.back()];
  flow.network = this;
  flow.id = unused_.back();
  unused_.pop_back();
  flow.shape = &shape;
  flow.owner = origin.owner;
  flow.bytes = bytes;
  if (const FlowShape& inside = inside_shapes_[&shape - traffic_.flows.data()]; inside.use_count > 0)
    flow.inside = inside_.start(inside, bytes, {}, {flow.id}, now);
  add_streams(flow, origin);
  link_streams(flow);
  if (!origin.decision_at) treat(flow.id, treatment);
  for (MessageStream& stream : flow.streams) stream.channel->add(stream);
  return flow.id;
}

void PacketNetwork::add_streams(Flow& flow, const Origin& origin) {
  flow.streams.clear();
  flow.to_send = 0;
  for (const Hop& hop : traffic_.hops_of(*flow.shape)) {
    const auto bytes =
        static_cast<std::uint64_t>(std::max(std::ceil(flow.bytes * hop.load / hop.channels), 1.0));
    const Decision decision =
        origin.decision_at ? origin.decision_at(hop.from) : Decision{.source = Source::plan};
    for (int number = 0; number < hop.channels; ++number) {
      MessageStream& stream =
          flow.streams.emplace_back(MessageStream{.owner = &flow,
                                                  .channel = &hosts_.channel_for(origin, hop, number),
                                                  .bytes = bytes,
                                                  .priority = decision.priority,
                                                  .is_ordered = decision.source != Source::off,
                                                  .bars_paths = origin.bars_paths});
      cut_into_messages(hop, topology_.rules.buffer.value_or(TrafficRules::kNcclsBuffer), stream);
      flow.to_send += bytes;
    }
  }
  flow.to_receive = flow.to_send;
}

/// All hops of a flow have as many channels.
void PacketNetwork::link_streams(Flow& flow) {
  const std::span<const Hop> hops = traffic_.hops_of(*flow.shape);
  std::multimap<std::uint32_t, std::size_t> into;
  for (std::size_t index = 0; index < hops.size(); ++index) {
    if (hops[index].relay.to != kNone) into.emplace(hops[index].relay.to, index);
  }
  for (std::size_t index = 0; index < hops.size(); ++index) {
    const std::size_t channels = hops[index].channels;
    for (auto [source, end] = into.equal_range(hops[index].relay.from); source != end; ++source) {
      for (std::size_t number = 0; number < channels; ++number) {
        MessageStream& earlier = flow.streams[source->second * channels + number];
        MessageStream& later = flow.streams[index * channels + number];
        later.sources.push_back(&earlier);
        earlier.dependents.push_back(&later);
      }
    }
  }
}

void PacketNetwork::treat(FlowId flow, const Treatment& treatment) {
  for (MessageStream& stream : flows_[flow].streams) {
    stream.traffic_class = std::clamp(static_cast<int>(treatment.share.priority), 0, options_.classes - 1);
    stream.priority.deadline = in_the_same_order(treatment.deadline);
  }
}

double PacketNetwork::remaining(FlowId id, double now) const {
  const Flow& flow = flows_[id];
  const double share =
      static_cast<double>(flow.to_receive) / static_cast<double>(std::max<std::uint64_t>(flow.to_send, 1));
  return std::max(share * flow.bytes, flow.inside ? inside_.remaining(*flow.inside, now) : 0);
}

const FlowShape* PacketNetwork::shape_of(FlowId flow, std::uint32_t owner) const {
  return flows_[flow].owner == owner ? flows_[flow].shape : nullptr;
}

void PacketNetwork::Flow::on_received(std::uint32_t bytes) {
  network->received_ += bytes;
  if ((to_receive -= bytes) == 0 && !inside) network->ended_.push_back(id);
}

double PacketNetwork::next_event(double limit) {
  constexpr std::uint64_t kEventsPerReport = 1 << 18;
  const double inside = inside_.next_event(limit);
  const bool is_idle = unused_.size() == flows_.size();
  limit = std::min(limit, inside);
  if (is_idle && limit == kInfinity) return kInfinity;

  const Picoseconds until = began_ + picoseconds_of(Seconds{std::min(limit, kLongestRun)});
  while (events_.next() <= until) {
    events_.run_next();
    if (!ended_.empty()) return seconds_of(events_.now() - began_);
    if (++events_run_ % kEventsPerReport == 0 && options_.on_progress) options_.on_progress(received_);
  }
  if (limit > kLongestRun)
    throw InputError("the run is above the packet model's limit of " + to_string(Seconds{kLongestRun}));
  events_.move_to(until);
  if (is_idle || events_.next() == kNever) return inside;
  return std::min(inside, std::max(seconds_of(events_.next() - began_), std::nextafter(limit, kInfinity)));
}

std::span<const Network::Finished> PacketNetwork::finish_due(double time) {
  for (const Finished& inside : inside_.finish_due(time)) {
    Flow& flow = flows_[inside.owner];
    flow.inside.reset();
    if (flow.to_receive == 0) ended_.push_back(flow.id);
  }
  finished_.clear();
  for (const FlowId id : ended_) {
    const FlowShape& shape = *std::exchange(flows_[id].shape, nullptr);
    finished_.push_back({flows_[id].owner, shape.latency, traffic_.crossings_of(shape).latency});
    unused_.push_back(id);
  }
  ended_.clear();
  return finished_;
}

std::vector<LinkCounters> PacketNetwork::counters(std::span<const double> started, double time) const {
  std::vector<LinkCounters> all = nics_.switches.counters();
  const std::vector<LinkCounters> fluid = inside_.counters(started, time);
  for (std::size_t link = 0; link < all.size(); ++link) {
    if (topology_.links()[link].inside_host) all[link] = fluid[link];
  }
  return all;
}

}  // namespace echelon::sim
