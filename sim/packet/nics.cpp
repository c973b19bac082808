#include "sim/packet/nics.h"

namespace echelon::sim {

NicPort::NicPort(Nics& nics, LinkIndex link) : nics_(nics), link_(link) { nics.switches.attach(link, *this); }

void NicPort::add(QueuePair& pair) {
  pair.listed_at_ = this;
  turns_.at(pair.ends_.traffic_class).push_back(&pair);
  nics_.switches.serve(link_);
}

bool NicPort::take(int traffic_class, Train& train) {
  auto& turns = turns_[traffic_class];
  while (!turns.empty()) {
    QueuePair& pair = *turns.front();
    turns.pop_front();
    if (pair.listed_at_ != this) continue;
    const bool has_bytes = pair.sent_ < pair.posted_;
    if (has_bytes) pair.take(train);
    if (pair.wants_a_turn()) {
      turns.push_back(&pair);
    } else {
      pair.listed_at_ = nullptr;
    }
    if (has_bytes) return true;
  }
  return false;
}

Nics::Nics(const Topology& topology, int classes, EventQueue& events)
    : topology(topology), events(events), switches(topology, classes, events), routes(topology) {
  for (const LinkFault& fault : topology.fabric.faults) {
    on_event(kFaultChanged, fault.link);
    on_event(kReroute, fault.link);
  }
}

QueuePair& Nics::open(const QueuePair::Ends& ends, QueuePair::Owner& owner) {
  return pairs_.emplace_back(*this, ends, owner);
}

void Nics::start_the_faults() {
  faults_began_ = events.now();
  for (const LinkFault& fault : topology.fabric.faults) {
    for (const std::optional<Seconds> time : {std::optional(fault.at), fault.until}) {
      if (!time) continue;
      const Picoseconds at = events.now() + picoseconds_of(*time);
      events.add(at, *this, kFaultChanged, fault.link);
      if (fault.is_down)
        events.add(at + picoseconds_of(topology.fabric.reroute), *this, kReroute, fault.link);
    }
  }
}

LinkFault Nics::condition_of(LinkIndex link, Picoseconds time) const {
  LinkFault all;
  const Picoseconds since = faults_began_ ? time - *faults_began_ : -1;
  for (const LinkFault& fault : topology.fabric.faults) {
    const bool holds = fault.lasts_throughout() || (since >= picoseconds_of(fault.at) &&
                                                    (!fault.until || since < picoseconds_of(*fault.until)));
    if (!holds || fault.link / 2 != link / 2) continue;
    all.speed = std::min(all.speed, fault.speed);
    all.loss = std::max(all.loss, fault.is_down ? 1 : fault.loss);
    all.is_down = all.is_down || fault.is_down;
  }
  return all;
}

void Nics::on_event(int kind, std::uint64_t value) {
  const auto link = static_cast<LinkIndex>(value);
  if (kind == kFaultChanged) {
    const LinkFault condition = condition_of(link, events.now());
    return switches.set_condition(link, condition.speed, condition.loss);
  }
  routes.set_avoided(link,
                     condition_of(link, events.now() - picoseconds_of(topology.fabric.reroute)).is_down);
  for (QueuePair& pair : pairs_) {
    if (!pair.is_closed_) pair.find_routes();
  }
}

}  // namespace echelon::sim
