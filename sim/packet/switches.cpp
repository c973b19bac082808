#include "sim/packet/switches.h"

#include <array>
#include <numeric>

namespace echelon::sim {
namespace {

/// What an InfiniBand port buffers for a class, beyond what keeps its link busy.
constexpr std::int64_t kSpareCredit = 64 << 10;

Picoseconds time_for(std::int64_t bytes, double picoseconds_per_byte) {
  return static_cast<Picoseconds>(static_cast<double>(bytes) * picoseconds_per_byte) + 1;
}

}  // namespace

/// A train is short beside a proxy's pass and the switches' thresholds. A lost packet shows at the very next
/// one, so where packets may be lost there are no trains.
std::uint32_t Switches::train_bytes(const Topology& topology) {
  constexpr double kLongestTrain = 1.5e-6;
  constexpr double kTrainsInABuffer = 256;
  const FabricRules& rules = topology.fabric;
  const auto mtu = static_cast<double>(rules.mtu.count);
  double bytes = std::min(rules.train * mtu, static_cast<double>(rules.buffer.count) / kTrainsInABuffer);
  if (rules.has_dcqcn && rules.ecn.least)
    bytes = std::min(bytes, static_cast<double>(rules.ecn.least->count) / 8);
  for (const Link& link : topology.links()) {
    if (!link.inside_host) bytes = std::min(bytes, kLongestTrain * link.rate.bytes_per_second());
  }
  const bool is_lossy = rules.flow_control == FlowControl::none ||
                        std::ranges::any_of(rules.faults, [](const LinkFault& fault) {
                          return fault.loss > 0 && fault.loss < 1;
                        });
  return rules.mtu.count * (is_lossy ? 1 : std::max(static_cast<std::uint32_t>(bytes / mtu), 1U));
}

Switches::Switches(const Topology& topology, int classes, EventQueue& events)
    : topology_(topology),
      rules_(topology.fabric),
      events_(events),
      classes_(classes),
      mtu_(rules_.mtu.count),
      train_bytes_(train_bytes(topology)),
      ports_(topology.links().size()),
      queues_(ports_.size() * classes),
      switches_(topology.names().size(), {static_cast<std::int64_t>(rules_.buffer.count)}) {
  for (LinkIndex index = 0; index < ports_.size(); ++index) {
    const Link& link = topology.links()[index];
    Port& port = ports_[index];
    port = {1e12 / link.rate.bytes_per_second(), picoseconds_of(link.latency), 0, link.from, link.to};
    // A round trip of the link, and a train at each end and the one that filled the buffer.
    port.headroom = std::llround(2 * link.latency.count() * link.rate.bytes_per_second()) +
                    std::int64_t{3} * train_bytes_;
    for (int traffic_class = 0; traffic_class < classes; ++traffic_class)
      queue_of(index, traffic_class).credit = port.headroom + kSpareCredit;
    if (!rules_.has_dcqcn) continue;
    const double usual = std::clamp(4e-6 * link.rate.bits_per_second, 5e3, 800e3);
    port.least_marked = rules_.ecn.least ? static_cast<double>(rules_.ecn.least->count) : usual;
    port.all_marked = rules_.ecn.most ? static_cast<double>(rules_.ecn.most->count) : 4 * usual;
  }
}

void Switches::set_condition(LinkIndex link, double speed, double loss) {
  for (const LinkIndex either : {link, link ^ 1}) {
    ports_[either].picoseconds_per_byte = 1e12 / (speed * topology_.links()[either].rate.bytes_per_second());
    ports_[either].loss = loss;
  }
}

void Switches::serve(LinkIndex link) {
  Port& port = ports_[link];
  if (port.is_awaited) return;
  if (port.free_at <= events_.now()) {
    bool has_sent = classes_ > 1 && !rules_.weights.empty() && send_by_weight(link);
    for (std::uint32_t traffic_class = 0; traffic_class < classes_ && !has_sent; ++traffic_class)
      has_sent = send_from(link, static_cast<int>(traffic_class));
    if (!has_sent || (port.queued == 0 && port.source == nullptr)) return;
  }
  port.is_awaited = true;
  events_.add(port.free_at, *this, kFree, link);
}

/// Start-time fair queueing. Classes beyond the last weight have that one.
bool Switches::send_by_weight(LinkIndex link) {
  Port& port = ports_[link];
  std::array<std::pair<double, int>, FabricRules::kMostClasses> turns;
  turns.fill({kInfinity, 0});
  for (int one = 0; one < static_cast<int>(classes_); ++one)
    turns.at(one) = {std::max(queue_of(link, one).served, port.served), one};
  std::ranges::sort(turns);
  const double before = port.counters.bytes;
  for (const auto& [start, traffic_class] : std::span(turns).first(classes_)) {
    if (!send_from(link, traffic_class)) continue;
    const double weight = rules_.weights[std::min<std::size_t>(traffic_class, rules_.weights.size() - 1)];
    port.served = start;
    queue_of(link, traffic_class).served = start + (port.counters.bytes - before) / weight;
    return true;
  }
  return false;
}

bool Switches::send_from(LinkIndex link, int traffic_class) {
  Port& port = ports_[link];
  Queue& queue = queue_of(link, traffic_class);
  if (queue.is_paused || queue.credit <= 0) return false;
  std::uint32_t id = queue.first;
  if (id != kNone) {
    Travelling& train = trains_[id];
    queue.first = train.next;
    queue.bytes -= train.bytes;
    port.queued -= train.bytes;
    release(train);
    if (static_cast<double>(queue.bytes) > port.least_marked) mark(port, queue.bytes, train);
  } else {
    Travelling train;
    if (port.source == nullptr || !port.source->take(traffic_class, train)) return false;
    if (unused_.empty()) {
      unused_.push_back(trains_.size());
      trains_.emplace_back();
    }
    id = unused_.back();
    unused_.pop_back();
    trains_[id] = train;
  }
  transmit(link, id);
  return true;
}

void Switches::mark(Port& port, std::int64_t behind, Train& train) {
  const auto depth = static_cast<double>(behind);
  const double chance = depth > port.all_marked ? 1
                                                : rules_.ecn.probability * (depth - port.least_marked) /
                                                      (port.all_marked - port.least_marked);
  for (std::uint32_t packet = packets_in(train); packet > 0; --packet) {
    if (!events_.happens(chance)) continue;
    train.is_marked = true;
    ++port.counters.marks;
  }
}

void Switches::transmit(LinkIndex link, std::uint32_t id) {
  Port& port = ports_[link];
  Travelling& train = trains_[id];
  port.free_at = events_.now() + time_for(train.bytes, port.picoseconds_per_byte);
  port.counters.bytes += train.bytes;
  if (train.is_repeated) port.counters.retransmissions += packets_in(train);
  if (port.loss > 0 && events_.happens(port.loss)) {
    port.counters.drops += packets_in(train);
    return unused_.push_back(id);
  }
  const Picoseconds tail_arrives = port.free_at + port.latency;
  const std::span<const RouteStep> ways = train.step->next;
  if (ways.empty()) return events_.add(tail_arrives, *this, kDelivered, id);
  train.step = &ways[ways.size() == 1 ? 0 : switches_[port.to].turn++ % ways.size()];
  train.came_over = link;
  if (rules_.flow_control == FlowControl::credits) queue_of(link, train.traffic_class).credit -= train.bytes;
  // It may go on once its first packet is there, unless a faster link would then run ahead of its last.
  const double per_byte = std::min(port.picoseconds_per_byte, ports_[train.step->link].picoseconds_per_byte);
  events_.add(tail_arrives - time_for(train.bytes - std::min(train.bytes, mtu_), per_byte) + 1, *this,
              kEntered, id);
}

void Switches::enter(std::uint32_t id) {
  Travelling& train = trains_[id];
  const LinkIndex link = train.step->link;
  Port& port = ports_[link];
  Queue& queue = queue_of(link, train.traffic_class);
  if (!admit(train, queue)) {
    port.counters.drops += packets_in(train);
    return unused_.push_back(id);
  }
  train.next = kNone;
  (queue.first == kNone ? queue.first : trains_[queue.last].next) = id;
  queue.last = id;
  queue.bytes += train.bytes;
  port.queued += train.bytes;
  serve(link);
  port.recent_peak = std::max(port.recent_peak, port.queued);
}

bool Switches::admit(const Travelling& train, const Queue& queue) {
  const Port& ingress = ports_[train.came_over];
  std::int64_t& free = switches_[ingress.to].free;
  if (rules_.flow_control == FlowControl::credits) return true;
  if (rules_.flow_control == FlowControl::none) {
    // A queue may grow as long as what is left.
    if (queue.bytes + train.bytes > free) return false;
    free -= train.bytes;
    return true;
  }
  const std::uint32_t upstream = train.came_over * classes_ + train.traffic_class;
  const IngressBuffer::Verdict verdict = queues_[upstream].beyond.admit(train.bytes, ingress.headroom, free);
  if (verdict == IngressBuffer::Verdict::kept_and_paused)
    events_.add(events_.now() + ingress.latency, *this, kPause, upstream);
  return verdict != IngressBuffer::Verdict::dropped;
}

void Switches::release(const Travelling& train) {
  const Port& ingress = ports_[train.came_over];
  std::int64_t& free = switches_[ingress.to].free;
  const std::uint64_t upstream = train.came_over * classes_ + train.traffic_class;
  if (rules_.flow_control == FlowControl::none) {
    free += train.bytes;
  } else if (rules_.flow_control == FlowControl::credits) {
    events_.add(events_.now() + ingress.latency, *this, kCredit, std::uint64_t{train.bytes} << 32 | upstream);
  } else if (queues_[upstream].beyond.release(train.bytes, std::int64_t{2} * train_bytes_, free)) {
    events_.add(events_.now() + ingress.latency, *this, kResume, upstream);
  }
}

void Switches::on_pause(std::uint32_t queue, bool is_paused) {
  Port& port = ports_[queue / classes_];
  if (port.paused_classes > 0) port.counters.paused += seconds_of(events_.now() - port.paused_since);
  port.paused_since = events_.now();
  port.paused_classes += is_paused ? 1 : -1;
  port.counters.pauses += is_paused ? 1 : 0;
  queues_[queue].is_paused = is_paused;
  if (!is_paused) serve(queue / classes_);
}

void Switches::on_event(int kind, std::uint64_t value) {
  const auto index = static_cast<std::uint32_t>(value);
  switch (static_cast<Event>(kind)) {
    case kFree:
      ports_[index].is_awaited = false;
      return serve(index);
    case kEntered:
      return enter(index);
    case kDelivered: {
      const Train train = static_cast<const Train&>(trains_[index]);
      unused_.push_back(index);
      return train.sink->on_train(train);
    }
    case kPause:
    case kResume:
      return on_pause(index, kind == kPause);
    case kCredit: {
      const bool had_none = queues_[index].credit <= 0;
      queues_[index].credit += static_cast<std::int64_t>(value >> 32);
      if (had_none) serve(index / classes_);
    }
  }
}

Picoseconds Switches::delay_on(const RouteStep& route, int traffic_class) const {
  Picoseconds delay = 0;
  for (std::span<const RouteStep> ways(&route, 1); !ways.empty(); ways = ways[0].next) {
    const Port& port = ports_[ways[0].link];
    delay += port.latency +
             time_for(queues_[ways[0].link * classes_ + traffic_class].bytes, port.picoseconds_per_byte);
  }
  return delay;
}

Picoseconds Switches::latency_of(const RouteStep& route) const {
  return ports_[route.link].latency + (route.next.empty() ? 0 : latency_of(route.next[0]));
}

double Switches::loss_on(const RouteStep& route) const {
  double beyond = 0;
  for (const RouteStep& step : route.next) beyond += loss_on(step) / static_cast<double>(route.next.size());
  return 1 - (1 - ports_[route.link].loss) * (1 - beyond);
}

double Switches::take_recent_peak(LinkIndex link) {
  Port& port = ports_[link];
  const auto peak = static_cast<double>(std::exchange(port.recent_peak, port.queued));
  port.counters.longest_queue = std::max(port.counters.longest_queue, peak);
  return peak;
}

std::vector<LinkCounters> Switches::counters() const {
  std::vector<LinkCounters> all;
  all.reserve(ports_.size());
  for (const Port& port : ports_) {
    LinkCounters& one = all.emplace_back(port.counters);
    one.longest_queue = std::max(one.longest_queue, static_cast<double>(port.recent_peak));
    if (port.paused_classes > 0) one.paused += seconds_of(events_.now() - port.paused_since);
  }
  return all;
}

void Switches::reset_counters() {
  for (Port& port : ports_) {
    port.counters = {};
    port.recent_peak = port.queued;
    port.paused_since = events_.now();
  }
}

}  // namespace echelon::sim
