#include "scheduler/gate/gate.h"

#include <algorithm>
#include <utility>

namespace echelon {
namespace {

/// Bounds what is believed of the table, in nanoseconds.
constexpr std::int64_t kLongestQueue = 2'000'000'000;

double size_of(std::uint64_t bytes) { return static_cast<double>(static_cast<std::int64_t>(bytes)); }
std::uint64_t whole(double number) { return static_cast<std::int64_t>(number); }
std::uint32_t narrowed(std::uint64_t number) { return std::min<std::uint64_t>(number, UINT32_MAX); }

bool is_ahead(std::uint64_t time, std::uint64_t now) {
  return beyond(time, now) > 0 && beyond(time, now) <= kLongestQueue;
}

}  // namespace

Gate::Gate(const GateConfig& config, std::optional<BitRate> nominal)
    : config_(config),
      own_table_(std::make_unique<GateTable>()),
      table_(*own_table_),
      process_(table_.processes[0]),
      registry_(table_, 0),
      rate_(nominal) {}

Gate::Gate(const GateConfig& config, std::optional<BitRate> nominal, GateTable& table, std::size_t slot)
    : config_(config),
      table_(table),
      process_(table.processes.at(slot)),
      registry_(table, slot),
      rate_(nominal) {}

Gate::Connection::~Connection() {
  abandon();
  for (const Carried& carried : carried_) gate_.registry_.leave(carried.communicator);
}

Gate::Connection::Carried* Gate::Connection::find(CommunicatorId communicator) {
  for (Carried& carried : carried_) {
    if (carried.communicator == communicator) return &carried;
  }
  return nullptr;
}

void Gate::Connection::introduce(CommunicatorId communicator, Priority priority) {
  const std::uint32_t level = 1U << priority.level;
  Carried* carried = find(communicator);
  if (carried == nullptr) {
    carried_.reserve(carried_.size() + 1);
    carried_.push_back(
        {communicator, &gate_.registry_.introduce(communicator, priority, true), priority.deadline, level});
    return;
  }
  // A third deadline cannot make a gate more contested than the second did.
  const bool is_the_second = carried->only_deadline.value_or(priority.deadline) != priority.deadline;
  if (!is_the_second && (carried->levels & level) != 0) return;
  if (is_the_second) carried->only_deadline.reset();
  carried->levels |= level;
  gate_.registry_.introduce(communicator, priority, false);
}

NicLoad Gate::Connection::load_at(std::uint64_t now, const WaitingQueue& queue) const {
  return {gate_.rate_.value(),
          static_cast<double>(std::min(beyond(*gate_.table_.drained_at, now), kLongestQueue)),
          size_of(gate_.table_.in_flight()), *queue.poll_interval};
}

Gate::Grant Gate::Connection::request(const Demand& demand, Nanoseconds now) {
  WaitingQueue& queue = *find(demand.communicator)->queue;
  // The fast path: nobody waits, so nothing is ahead.
  if (waiting_in_ == nullptr && !demand.is_indivisible &&
      !is_ahead(*gate_.table_.claimed_until, now.count())) {
    const NicLoad load = load_at(now.count(), queue);
    const double window = load.window(gate_.config_);
    if (admits(load.queued(), 0, window))
      return grant(std::min(demand.message_bytes, chunk_size(window, load.rate)), load, window, now);
  }
  return take_turns(demand, queue, now);
}

Gate::Grant Gate::Connection::take_turns(const Demand& demand, WaitingQueue& queue, Nanoseconds time) {
  const std::uint64_t now = time.count();
  if (waiting_in_ != &queue) withdraw();
  const std::lock_guard lock(queue.mutex);
  if (waiting_in_ == nullptr) join_the_queue(queue, time);
  if (was_refused_) queue.note_a_poll(waiter_.asked_at, time);
  waiter_.asked_at = time;

  NicLoad load = load_at(now, queue);
  const double claimed = claimed_ahead(demand.priority, now, load);
  const double window = load.window(gate_.config_);
  if (waiter_.turn_left == 0) {
    waiter_.turn_left = std::min(demand.ready_bytes, whole(window));
    queue.move_to_the_back(waiter_);
  }
  const std::uint64_t chunk = chunk_size(window, load.rate);
  const double ahead = claimed + queue.bytes_before(waiter_, window - load.queued() - claimed, chunk, time);
  const std::uint64_t bytes =
      demand.is_indivisible ? demand.message_bytes : std::min(demand.message_bytes, chunk);
  // Messages that cannot be cut are shown one at a time, so a window more is presumed.
  const std::uint64_t presumed = demand.is_indivisible ? whole(window) : 0;

  const bool is_admitted = admits(load.queued(), ahead, window);
  if (is_admitted) queue.served_at = *gate_.table_.acknowledged;
  was_refused_ = !is_admitted && !is_starved(demand, bytes, load.rate, time);
  if (was_refused_) {
    // A turn ends only with the window full, which lasts until the next in turn is polled.
    if (load.queued() >= window && size_of(queue.this_turn) >= window) {
      queue.claim->turn_began.set(now);
      queue.this_turn = 0;
    }
    publish_claim(demand.priority, demand.ready_bytes + presumed, now);
    return {};
  }
  waiter_.turn_left -= std::min(bytes, waiter_.turn_left);
  queue.this_turn += bytes;
  waiting_since_ = time;
  const Grant granted = grant(bytes, load, window, time);
  if (presumed > 0) publish_claim(demand.priority, presumed, now);
  return granted;
}

/// Also raises the load's poll interval to that of the slowest thread that waits.
double Gate::Connection::claimed_ahead(Priority own, std::uint64_t now, NicLoad& load) const {
  GateTable::Claim& own_claim = *waiting_in_->claim;
  const std::pair<std::uint64_t, const GateTable::Claim*> own_turn{*own_claim.turn_began, &own_claim};
  double ahead = 0;
  bool leads = true;
  gate_.table_.for_each_claim([&](const GateTable::Claim& claim) {
    if (&claim == &own_claim || !is_ahead(*claim.until, now)) return;
    load.poll_interval = std::max<double>(load.poll_interval, *claim.poll_interval);
    const Priority theirs{{*claim.deadline}, *claim.scope, *claim.level};
    const bool is_first =
        theirs.is_before(own) || (!own.is_before(theirs) && std::pair{*claim.turn_began, &claim} < own_turn);
    if (!is_first || (theirs.scope != own.scope && *claim.leads_its_scope == 0)) return;
    ahead += *claim.bytes;
    leads = leads && theirs.scope != own.scope;
  });
  own_claim.leads_its_scope.set(leads ? 1 : 0);
  return ahead;
}

/// Whether its communicator is below the floor, or it has itself been held for too long.
bool Gate::Connection::is_starved(const Demand& demand, std::uint64_t bytes, double rate, Nanoseconds now) {
  const GateConfig& config = gate_.config_;
  const double interval = size_of(bytes) / config.floor_share;
  const double passed = size_of(*gate_.table_.acknowledged - waiting_in_->served_at);
  if (passed >= interval) {
    // What is left over counts towards the next chunk, since a slow thread sees much pass at once.
    waiting_in_->served_at = *gate_.table_.acknowledged - whole(std::min(passed - interval, interval));
    return true;
  }
  // By the timer alone, a large message that cannot be cut would get more than the floor.
  const double longer = demand.is_indivisible ? interval / rate : 0;
  return in_flight_ == 0 && size_of((now - waiting_since_ - config.longest_hold).count()) >= longer;
}

Gate::Grant Gate::Connection::grant(std::uint64_t bytes, const NicLoad& load, double window,
                                    Nanoseconds now) {
  const double time_of_a_byte = 1 / load.rate;
  gate_.table_.drained_at.set(now.count() + whole((load.queued() + size_of(bytes)) * time_of_a_byte));
  gate_.process_.in_flight.add(bytes);
  in_flight_ += bytes;
  usual_wait_ = (window + 2 * size_of(bytes)) * time_of_a_byte + load.poll_interval;
  return {now, static_cast<std::uint32_t>(bytes)};
}

void Gate::Connection::join_the_queue(WaitingQueue& queue, Nanoseconds now) {
  gate_.rate_.recall(std::exchange(last_delivered_, 0));
  if (queue.waiters.empty()) {
    queue.this_turn = 0;
    queue.served_at = *gate_.table_.acknowledged;
    queue.claim->turn_began.set(now.count());
  }
  queue.waiters.push_back(waiter_);
  waiting_in_ = &queue;
  waiting_since_ = now;
}

void Gate::Connection::publish_claim(Priority priority, std::uint64_t ready, std::uint64_t now) {
  GateTable& table = gate_.table_;
  WaitingQueue& queue = *waiting_in_;
  GateTable::Claim& claim = *queue.claim;
  queue.ready += ready - std::exchange(waiter_.ready, ready);
  const std::int64_t next_poll = static_cast<std::int64_t>(1.25 * *queue.poll_interval);
  const std::uint64_t until =
      now + std::min(std::max(beyond(*table.drained_at, now), next_poll), kLongestQueue);
  claim.bytes.set(narrowed(queue.ready));
  claim.poll_interval.set(narrowed(whole(*queue.poll_interval)));
  claim.deadline.set(priority.deadline.value);
  claim.scope.set(priority.scope);
  claim.level.set(priority.level);
  claim.until.set(until);
  if (!is_ahead(*table.claimed_until, until)) table.claimed_until.set(until);
}

void Gate::Connection::leave_the_queue() {
  WaitingQueue& queue = *std::exchange(waiting_in_, nullptr);
  const std::lock_guard lock(queue.mutex);
  queue.waiters.erase(queue.waiters.iterator_to(waiter_));
  queue.ready -= std::exchange(waiter_.ready, 0);
  queue.claim->bytes.set(narrowed(queue.ready));
  if (queue.waiters.empty()) queue.claim->until.set(0);
  waiter_.turn_left = 0;
  was_refused_ = false;
}

void Gate::Connection::settle(std::uint64_t bytes) {
  in_flight_ -= bytes;
  gate_.process_.in_flight.add(-bytes);
}

void Gate::Connection::acknowledge(const Grant& grant) {
  settle(grant.bytes);
  gate_.table_.empty_at.set(gate_.table_.acknowledged.add(grant.bytes));
}

void Gate::Connection::acknowledge(const Grant& grant, Nanoseconds time) {
  GateTable& table = gate_.table_;
  const std::uint64_t now = time.count();
  settle(grant.bytes);
  const Nanoseconds shortest = round_trip_.record(time - grant.time, time, gate_.rate_.generation());
  const std::uint64_t acknowledged = table.acknowledged.add(grant.bytes);
  const std::uint64_t in_flight = table.in_flight();
  const double piled_up = gate_.rate_.record({
      .posted = grant.time,
      .time = time,
      .acknowledged = acknowledged,
      .empty_at = *table.empty_at,
      .in_flight = in_flight,
      .bytes = grant.bytes,
      .round_trip = shortest,
      .is_late = size_of((time - grant.time - shortest).count()) > usual_wait_,
      .gate_holds = waiting_in_ != nullptr || is_ahead(*table.claimed_until, now),
  });
  if (in_flight == 0) table.empty_at.set(acknowledged);
  last_delivered_ = gate_.rate_.delivered();
  if (piled_up == 0) return;
  const std::uint64_t drained_at = is_ahead(*table.drained_at, now) ? *table.drained_at : now;
  table.drained_at.set(drained_at + whole(std::min<double>(piled_up / gate_.rate_.value(), kLongestQueue)));
}

void Gate::Connection::give_back(const Grant& grant) {
  gate_.table_.drained_at.set(*gate_.table_.drained_at - whole(grant.bytes / gate_.rate_.value()));
  settle(grant.bytes);
}

void Gate::Connection::abandon() {
  withdraw();
  settle(in_flight_);
}

}  // namespace echelon
