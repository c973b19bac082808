#include "scheduler/gate/gate.h"

#include <algorithm>

namespace echelon {
namespace {

constexpr std::uint64_t kChunksPerBudget = 4;
constexpr std::uint64_t kSmallestChunk = 8192;
/// An acknowledgement waits for up to a chunk of the traffic coming the other way, so on slow
/// links chunks are kept short in time as well.
constexpr Seconds kLongestChunk{1.5e-3};
constexpr double kBudgetRoundTrips = 2;
/// While the NIC has room, a communicator may have this many budgets outstanding.
constexpr std::uint64_t kMostBudgets = 2;
/// Below this share of its measured rate, a NIC counts as having room. The margin covers the
/// estimate's error: above the true rate, lesser traffic would build a queue.
constexpr double kBusyShare = 0.85;

}  // namespace

double Gate::lasting_share(double taken, bool budget_is_held) {
  return std::max(GateConfig{}.floor_share, (budget_is_held ? kBusyShare : 1) - taken);
}

Gate::Connection Gate::open() { return connections_.emplace(connections_.end()); }

void Gate::close(Connection connection) {
  withdraw(connection);
  for (const CommunicatorId communicator : connection->carried) {
    if (--members_.at(communicator).connections == 0) members_.erase(communicator);
  }
  connections_.erase(connection);
  update_contested();
}

void Gate::introduce(Connection connection, CommunicatorId communicator, Urgency urgency) {
  const auto [entry, is_new] = members_.try_emplace(communicator, Member{urgency, urgency});
  Member& member = entry->second;
  auto& carried = connection->carried;
  if (std::find(carried.begin(), carried.end(), communicator) == carried.end()) {
    carried.push_back(communicator);
    ++member.connections;
  }
  if (!is_new && urgency >= member.most_urgent && urgency <= member.least_urgent) return;
  member.most_urgent = std::min(member.most_urgent, urgency);
  member.least_urgent = std::max(member.least_urgent, urgency);
  update_contested();
}

void Gate::update_contested() {
  // With two or more communicators, any difference in urgency lets one of them overtake another.
  contested_ = members_.size() > 1 && std::any_of(members_.begin(), members_.end(), [&](const auto& entry) {
                 const Urgency first = members_.begin()->second.most_urgent;
                 return entry.second.most_urgent != first || entry.second.least_urgent != first;
               });
}

// What a NIC claims says little about a shaped or shared link, so the budget starts at its least
// and doubles for as long as that raises the measured rate.
double Gate::rate() const { return rate_.value().value_or(0); }

std::uint64_t Gate::budget() const {
  Nanoseconds round_trip = round_trip_.value().value_or(Nanoseconds{0});
  for (const ConnectionState* connection : active_) {
    // A distant peer needs more in flight than the nearest one does.
    if (connection->round_trip.settled()) round_trip = std::max(round_trip, *connection->round_trip.value());
  }
  const double wanted =
      std::min(std::max(kBudgetRoundTrips * rate() * Seconds(round_trip).count(), probe_.floor(rate())),
               static_cast<double>(config_.most_budget.count));
  return std::max(static_cast<std::uint64_t>(wanted), config_.least_budget.count);
}

Gate::Limits Gate::limits() const {
  // A gate starts with a few chunks sent one at a time, to learn a round trip that no queue of
  // its own has lengthened.
  if (!round_trip_.settled()) return {kSmallestChunk, kSmallestChunk, config_.longest_hold};
  const std::uint64_t bytes = budget();
  const auto short_chunk = static_cast<std::uint64_t>(rate() * kLongestChunk.count());
  const std::uint64_t chunk =
      std::min(bytes / kChunksPerBudget, short_chunk) / kChunkAlignment * kChunkAlignment;
  return {.budget = bytes,
          .chunk = std::max(chunk, kSmallestChunk),
          .patience = std::max(config_.longest_hold, 2 * spare_time_for(bytes))};
}

Nanoseconds Gate::spare_time_for(std::uint64_t bytes) const {
  const auto rate = rate_.value();
  if (!rate) return {};
  return std::chrono::duration_cast<Nanoseconds>(Seconds{static_cast<double>(bytes) / (*rate * kBusyShare)});
}

bool Gate::starved(const ConnectionState& connection, const Limits& limits) const {
  const std::uint64_t passed_over = granted_ - std::max(connection.member->served_at, connection.queued_at);
  return static_cast<double>(passed_over + limits.chunk) * config_.floor_share >=
         static_cast<double>(limits.chunk);
}

bool Gate::admits(const ConnectionState& asking, const Limits& limits, Nanoseconds now) const {
  if (asking.in_flight == 0 && now - asking.waiting_since >= config_.longest_hold) return true;

  const bool asking_starved = starved(asking, limits);
  std::uint64_t own = asking.in_flight;  // Its communicator's share of `taken`.
  std::uint64_t taken = asking.in_flight;
  std::uint64_t promised = 0;  // To connections that come first.
  bool outranked = false;      // By one that is free to post.
  for (const ConnectionState* other : active_) {
    // A stuck peer or a stopped thread must not keep the NIC from everyone else.
    const bool stalled = other->in_flight > 0 && now - other->last_progress > limits.patience;
    if (other == &asking || stalled) continue;
    taken += other->in_flight;
    if (other->member == asking.member) own += other->in_flight;
    if (other->ready == 0 || asking_starved || now - other->last_asked > limits.patience) continue;

    std::uint64_t claim = 0;
    if (other->urgency < asking.urgency) {
      claim = other->ready;
    } else if (starved(*other, limits) ||
               (other->urgency == asking.urgency && other->queued_at < asking.queued_at)) {
      claim = std::min(other->ready, limits.chunk);
    }
    promised += claim;
    outranked = outranked || (claim > 0 && other->member->in_flight < kMostBudgets * limits.budget);
  }
  if (taken + promised < limits.budget) return true;

  // The budget is spoken for, but what holds it may be slow elsewhere and leave the NIC idle.
  if (own >= kMostBudgets * limits.budget || !rate_.value()) return false;
  return now >= drained_at_ + (outranked ? spare_time_for(limits.budget) : Nanoseconds{0});
}

std::optional<Gate::Grant> Gate::request(Connection connection, const Demand& demand, Nanoseconds now) {
  ConnectionState& asking = *connection;
  if (asking.ready == 0) {
    asking.queued_at = granted_;
    asking.waiting_since = now;
  }
  asking.member = &members_.at(demand.communicator);
  asking.urgency = demand.urgency;
  asking.last_asked = now;
  set_load(asking, demand.ready_bytes, asking.in_flight);

  const Limits current = limits();
  if (!admits(asking, current, now)) return std::nullopt;

  const Grant grant{std::min(demand.message_bytes, current.chunk), demand.communicator, now, in_flight_ == 0};
  if (asking.in_flight == 0) asking.last_progress = now;
  set_load(asking, demand.ready_bytes - grant.bytes, asking.in_flight + grant.bytes);
  asking.member->in_flight += grant.bytes;
  in_flight_ += grant.bytes;
  granted_ += grant.bytes;
  asking.member->served_at = asking.queued_at = granted_;
  asking.waiting_since = now;
  drained_at_ = std::min(std::max(drained_at_, now) + spare_time_for(grant.bytes),
                         now + spare_time_for(current.budget + current.chunk));
  return grant;
}

void Gate::acknowledge(Connection connection, const Grant& grant, Nanoseconds now) {
  connection->last_progress = now;
  connection->round_trip.record(grant.time, now, grant.nic_was_empty);
  round_trip_.record(grant.time, now, grant.nic_was_empty);
  if (backlogged_since_ && round_trip_.settled()) {
    // A sample spans many budgets, so that when exactly acknowledgements are reaped matters little.
    const std::uint64_t current = budget();
    if (rate_.record(grant.bytes, now - *backlogged_since_, 8 * current, 32 * *round_trip_.value())) {
      probe_.on_sample(rate(), static_cast<double>(current));
    }
  }
  abandon(connection, grant);
  const bool backlogged =
      in_flight_ >= config_.least_budget.count ||
      std::any_of(active_.begin(), active_.end(), [](const auto* c) { return c->ready > 0; });
  backlogged_since_ = backlogged ? std::optional(now) : std::nullopt;
}

void Gate::abandon(Connection connection, const Grant& grant) {
  members_.at(grant.communicator).in_flight -= grant.bytes;
  in_flight_ -= grant.bytes;
  set_load(*connection, connection->ready, connection->in_flight - grant.bytes);
  backlogged_since_.reset();
}

void Gate::withdraw(Connection connection) { set_load(*connection, 0, connection->in_flight); }

void Gate::set_load(ConnectionState& connection, std::uint64_t ready, std::uint64_t in_flight) {
  const bool was_active = connection.ready + connection.in_flight > 0;
  connection.ready = ready;
  connection.in_flight = in_flight;
  if (was_active == (ready + in_flight > 0)) return;
  if (was_active) {
    std::erase(active_, &connection);
  } else {
    active_.push_back(&connection);
  }
}

}  // namespace echelon
