#include "scheduler/gate/gate.h"

#include <algorithm>

namespace echelon {
namespace {

/// While the NIC has room, a communicator may have this many budgets outstanding.
constexpr std::uint64_t kMostBudgets = 2;
constexpr std::uint32_t kGrantsPerSample = 16;
constexpr std::uint32_t kSeatsOfACrowd = 8;

std::uint32_t for_the_board(std::uint64_t bytes) { return std::min<std::uint64_t>(bytes, UINT32_MAX); }

/// What the connections that come first are waiting to post.
struct Claims {
  std::uint64_t bytes = 0;
  bool can_be_taken_up = false;

  void add(std::uint64_t more, bool is_free_to_post) {
    bytes += more;
    can_be_taken_up = can_be_taken_up || is_free_to_post;
  }
};

}  // namespace

Gate::Gate(const GateConfig& config)
    : config_(config),
      own_board_(std::make_unique<Board>()),
      board_(*own_board_),
      part_(board_.parts[0]),
      roster_(board_, 0),
      budget_(config, board_, 0) {}

Gate::Gate(const GateConfig& config, Board& board, std::size_t part)
    : config_(config),
      board_(board),
      part_(board.parts.at(part)),
      roster_(board, part),
      budget_(config, board, part) {}

double Gate::lasting_share(double taken, bool budget_is_held) {
  return std::max(GateConfig{}.floor_share, (budget_is_held ? Budget::kBusyShare : 1) - taken);
}

Gate::Connection::~Connection() {
  abandon();
  for (const Carried& carried : carried_) gate_.roster_.leave(carried.communicator);
}

Gate::Connection::Carried* Gate::Connection::find(CommunicatorId communicator) {
  for (Carried& carried : carried_) {
    if (carried.communicator == communicator) return &carried;
  }
  return nullptr;
}

void Gate::Connection::introduce(CommunicatorId communicator, Precedence precedence) {
  const std::uint32_t level = 1U << precedence.level;
  Carried* carried = find(communicator);
  if (carried == nullptr) {
    carried_.reserve(carried_.size() + 1);
    carried_.push_back(
        {communicator, &gate_.roster_.introduce(communicator, precedence, true), precedence.urgency, level});
    return;
  }
  // A third urgency cannot make a gate more contested than the second did.
  const bool is_the_second = carried->only_urgency.value_or(precedence.urgency) != precedence.urgency;
  if (!is_the_second && (carried->levels & level) != 0) return;
  if (is_the_second) carried->only_urgency.reset();
  carried->levels |= level;
  gate_.roster_.introduce(communicator, precedence, false);
}

struct Gate::Connection::Survey {
  std::uint64_t taken;  // In flight on the NIC.
  std::uint64_t own;    // Its communicator's share of that.
  Claims claims;
  std::uint64_t ready = 0;         // Everyone else's, whatever its place.
  std::uint64_t floor_claims = 0;  // Most lapse unused, as one chunk serves a whole communicator.
  std::uint32_t seats = 0;
};

/// A scale is as pressing as its most pressing connection, and equal scales claim one chunk in all. So there
/// is no circle of claims: on an empty NIC, some connection may always go.
Gate::Connection::Survey Gate::Connection::survey(const Demand& demand, const Budget::Limits limits,
                                                  bool is_starved, std::int64_t now) const {
  // Copies, since the compiler reads a member anew after every atomic load.
  const Board::Seat* const own_seat = seat_;
  const std::int64_t waiting_since = waiting_since_;
  const std::uint64_t acknowledged = *gate_.board_.acknowledged;
  const CommunicatorId communicator = demand.communicator;
  const Urgency urgency = demand.precedence.urgency;
  const std::uint32_t scale = demand.precedence.scale;
  Survey found{in_flight_, in_flight_};
  std::uint32_t own_level = demand.precedence.level;
  std::uint32_t other_levels = 0;
  std::uint32_t overdue_levels = 0;  // Of processes that were served before this one.
  std::array<std::uint64_t, Precedence::kLevels> ready_by_level;  // Valid where `other_levels` says.
  std::uint32_t free_levels = 0;
  const std::int64_t attention = 2 * limits.time_for(limits.chunk);  // Quiet for longer, a thread is paused.

  gate_.board_.for_each_part([&](const Board::Part& part) {
    const bool is_own_part = &part == &gate_.part_;
    const bool is_overdue = *part.served_at < *gate_.part_.served_at;
    part.for_each_seat([&](const Board::Seat& other) {
      if (&other == own_seat) return;
      ++found.seats;
      // A stuck peer, a stopped thread or a dead process must not keep the NIC from everyone else.
      if (const std::uint64_t in_flight = *other.in_flight; in_flight > 0) {
        if (!is_recent(*other.last_progress, now, limits.patience)) return;
        found.taken += in_flight;
        if (is_own_part && *other.communicator == communicator) found.own += in_flight;
      }

      const std::uint64_t ready = *other.ready;
      const std::int64_t last_asked = *other.last_asked;
      if (ready == 0 || !is_recent(last_asked, now, limits.patience)) return;
      found.ready += ready;
      if (is_starved) return;
      const auto is_free = [&] {
        return *other.is_at_its_limit == 0 && is_recent(last_asked, now, attention);
      };
      const std::uint32_t its_level = *other.level % Precedence::kLevels;
      bool has_the_turn = false;
      if (*other.scale == scale) {
        own_level = std::min(own_level, its_level);
        const std::int64_t its_urgency = *other.urgency;
        if (its_urgency < urgency.value) return found.claims.add(ready, is_free());
        has_the_turn = its_urgency == urgency.value && *other.waiting_since < waiting_since;
      } else {
        const std::uint32_t bit = 1U << its_level;
        ready_by_level[its_level] = ready + ((other_levels & bit) != 0 ? ready_by_level[its_level] : 0);
        other_levels |= bit;
        free_levels |= is_free() ? bit : 0;
        overdue_levels |= is_overdue && is_free() ? bit : 0;
      }
      // Signed, as another core may have written a later reading than ours.
      const auto passed = static_cast<std::int64_t>(acknowledged - *other.passed_over_since);
      if (!has_the_turn && passed < static_cast<std::int64_t>(limits.floor_interval)) return;
      found.claims.add(std::min(ready, limits.chunk), is_free());
      if (!has_the_turn) found.floor_claims += std::min(ready, limits.chunk);
    });
  });

  for (std::uint32_t bits = other_levels & ((1U << own_level) - 1); bits != 0; bits &= bits - 1)
    found.claims.add(ready_by_level[std::countr_zero(bits)], (free_levels & bits & -bits) != 0);
  if ((overdue_levels >> own_level & 1) != 0)
    found.claims.add(std::min(limits.chunk, limits.budget - 1), true);
  return Survey{found};  // A copy, so that `found` can stay in registers.
}

/// The budget is spoken for, but what holds it may be slow elsewhere and leave the NIC idle.
bool Gate::Connection::may_fill(const Survey& found, const Budget::Limits& limits, std::int64_t now) const {
  if (found.own >= kMostBudgets * limits.budget || limits.nanoseconds_per_byte == 0) return false;
  const std::int64_t lead = *gate_.board_.is_unqueued != 0 ? limits.time_for(limits.chunk) / 8 : 0;
  return now + (found.claims.can_be_taken_up ? -limits.time_for(limits.budget) : lead) >=
         *gate_.board_.drained_at;
}

std::int64_t Gate::Connection::time_on_the_link(const Budget::Limits& limits, std::uint64_t bytes) const {
  return *gate_.board_.is_unqueued != 0 ? limits.time_at_full_rate(bytes) : limits.time_for(bytes);
}

/// Whatever else could free it leaves the NIC idle first, or is found by the next survey.
bool Gate::Connection::stays_held(const Demand& demand, const Budget::Limits& limits,
                                  std::int64_t now) const {
  return held_ && demand.precedence == held_->precedence && !may_have_its_turn() &&
         now + limits.time_for(limits.chunk) / 8 < *gate_.board_.drained_at &&
         now - held_->surveyed_at < gate_.config_.longest_hold.count() / 16;
}

/// Either its turn has a chunk's worth left for small messages, or all that anyone has ready fits the budget.
bool Gate::Connection::has_ample_room(const Demand& demand) const {
  if (!is_crowded_) return false;
  const std::uint64_t acknowledged = *gate_.board_.acknowledged;
  if (demand.message_bytes <= rest_of_turn_ && acknowledged == queued_at_ && seat_ != nullptr) return true;
  if (ready_ > 0 || (grants_ + 1) % kGrantsPerSample == 0 || demand.ready_bytes != demand.message_bytes)
    return false;
  const Budget::Limits limits = gate_.budget_.limits();
  return demand.ready_bytes <= limits.chunk &&
         *gate_.board_.offered - acknowledged - gone_unacknowledged_ < limits.budget;
}

/// Its time may be old, so it leaves the estimates to the samples.
Gate::Grant Gate::Connection::take_room(const Demand& demand, Nanoseconds now) {
  Board& board = gate_.board_;
  const auto bytes = static_cast<std::uint32_t>(demand.message_bytes);
  if (seat_ == nullptr) sit();
  find(demand.communicator)->member->served_at.set(*board.acknowledged);
  board.drained_at.set(static_cast<std::int64_t>(
      *board.drained_at + static_cast<std::uint64_t>(time_on_the_link(gate_.budget_.limits(), bytes))));
  if (in_flight_ == 0) seat_->last_progress.set(now.count());
  seat_->communicator.set(demand.communicator);
  note_offer(demand.ready_bytes);
  set_load(std::min(ready_, demand.ready_bytes - bytes), in_flight_ + bytes);
  rest_of_turn_ -= std::min<std::uint64_t>(rest_of_turn_, bytes);
  grants_ += (grants_ + 1) % kGrantsPerSample != 0 ? 1 : 0;
  return {now, bytes};
}

void Gate::Connection::note_offer(std::uint64_t ready) {
  if (ready > ready_) gate_.board_.offered->fetch_add(ready - ready_, std::memory_order_relaxed);
}

/// A write at every poll would take the seat out of every other core's cache.
void Gate::Connection::keep_asking(const Budget::Limits& limits, std::int64_t now) {
  const std::int64_t interval =
      limits.nanoseconds_per_byte > 0 ? limits.time_for(limits.chunk) / 2 : limits.patience / 16;
  if (!is_recent(*seat_->last_asked, now, interval)) seat_->last_asked.set(now);
}

Gate::Grant Gate::Connection::request(const Demand& demand, Nanoseconds time) {
  if (has_ample_room(demand)) return take_room(demand, time);
  Board& board = gate_.board_;
  const std::int64_t now = time.count();
  gate_.budget_.refresh(time);
  const Budget::Limits limits = gate_.budget_.limits();
  if (stays_held(demand, limits, now)) {
    keep_asking(limits, now);
    note_offer(demand.ready_bytes);
    set_load(demand.ready_bytes, in_flight_);
    return {};
  }

  Roster::Member& member = *find(demand.communicator)->member;
  const std::uint64_t acknowledged = *board.acknowledged;
  if (ready_ == 0) {
    queued_at_ = acknowledged;
    waiting_since_ = now;
  }
  if (demand.is_indivisible) toll_ = limits.toll_for(demand.message_bytes);
  const std::uint64_t passed = passed_over(member, acknowledged);
  const Survey found = survey(demand, limits, passed >= limits.floor_interval, now);
  is_crowded_ = found.seats >= kSeatsOfACrowd;
  gone_unacknowledged_ = *board.offered - acknowledged - found.taken - found.ready - ready_;
  const std::uint64_t ahead = found.taken + found.claims.bytes;
  const bool is_overdue =
      in_flight_ == 0 && now - waiting_since_ - limits.time_for(toll_) >= gate_.config_.longest_hold.count();
  const bool fills_a_gap = ahead >= limits.budget && may_fill(found, limits, now);
  const bool is_admitted = ahead < limits.budget || is_overdue || fills_a_gap;
  const std::uint64_t most = demand.is_indivisible ? demand.message_bytes : limits.chunk;
  const auto bytes = static_cast<std::uint32_t>(is_admitted ? std::min(demand.message_bytes, most) : 0);

  if (seat_ == nullptr) sit();
  if (is_admitted) {
    member.served_at.set(queued_at_ = acknowledged);
    gate_.part_.served_at.set(waiting_since_ = now);
    const std::int64_t latest =
        now + limits.time_for(limits.budget + limits.chunk - std::min<std::uint64_t>(bytes, limits.chunk));
    board.drained_at.set(std::clamp(*board.drained_at, now, latest) + time_on_the_link(limits, bytes));
    if (in_flight_ == 0) seat_->last_progress.set(now);
  }
  seat_->communicator.set(demand.communicator);
  if (demand.ready_bytes > bytes) {
    seat_->urgency.set(demand.precedence.urgency.value);
    seat_->scale.set(demand.precedence.scale);
    seat_->level.set(demand.precedence.level);
    seat_->is_at_its_limit.set(found.own + bytes >= kMostBudgets * limits.budget ? 1 : 0);
    seat_->passed_over_since.set(is_admitted ? acknowledged : acknowledged - passed);
    seat_->waiting_since.set(waiting_since_);
    keep_asking(limits, now);
  }
  note_offer(demand.ready_bytes);
  set_load(demand.ready_bytes - bytes, in_flight_ + bytes);
  held_.reset();
  rest_of_turn_ = is_admitted ? limits.chunk - std::min<std::uint64_t>(bytes, limits.chunk) : 0;
  if (!is_admitted) {
    const std::uint64_t floor_interval = passed < limits.floor_interval ? limits.floor_interval : UINT64_MAX;
    if (const std::uint64_t firm = ahead - found.floor_claims; is_crowded_ && firm >= limits.budget)
      held_ = {demand.precedence, &member, acknowledged, firm - limits.budget, floor_interval, now};
    return {};
  }
  const bool nic_was_empty = found.taken == 0;
  return {time,
          bytes,
          nic_was_empty,
          ++grants_ % kGrantsPerSample == 0 || fills_a_gap || (nic_was_empty && !round_trip_.settled()),
          fills_a_gap,
          !is_crowded_};
}

bool Gate::Connection::needs_the_time(const Demand& demand) const {
  if (has_ample_room(demand)) return false;
  if (seat_ != nullptr || (grants_ + 1) % kGrantsPerSample == 0 || !round_trip_.settled() ||
      demand.ready_bytes > gate_.budget_.limits().chunk)
    return true;
  std::uint64_t taken = 0;
  gate_.board_.for_each_part([&](const Board::Part& part) {
    for (const Relaxed<std::uint64_t>& word : part.taken) taken |= *word;
  });
  return taken != 0;
}

void Gate::Connection::acknowledge(const Grant& grant) {
  gate_.board_.acknowledged->fetch_add(grant.bytes, std::memory_order_relaxed);
  set_load(ready_, in_flight_ - grant.bytes);
}

void Gate::Connection::acknowledge(const Grant& grant, Nanoseconds now) {
  seat_->last_progress.set(now.count());
  acknowledge(grant);
  if (!grant.is_a_sample && !grant.is_timed) return;
  round_trip_.record(grant.time, now, grant.nic_was_empty);
  if (grant.fills_a_gap) {
    // Behind another's chunk, or taking turns with it in the NIC, it takes twice its own time.
    const Nanoseconds own{gate_.budget_.limits().time_at_full_rate(grant.bytes)};
    gate_.board_.is_unqueued.set(now - grant.time < *round_trip_.value() + own * 3 / 2 ? 1 : 0);
  }
  gate_.budget_.record({grant.time, now, grant.nic_was_empty, ready_ > 0 || is_crowded_ || is_backlogged(),
                        round_trip_.settled() ? round_trip_.value() : std::nullopt});
}

void Gate::Connection::give_back(const Grant& grant) {
  const auto unused = static_cast<std::uint64_t>(time_on_the_link(gate_.budget_.limits(), grant.bytes));
  gate_.board_.drained_at.set(static_cast<std::int64_t>(*gate_.board_.drained_at - unused));
  set_load(ready_, in_flight_ - grant.bytes);
}

bool Gate::Connection::is_backlogged() const {
  std::uint64_t in_flight = 0;
  bool is_waited_for = false;
  gate_.part_.for_each_seat([&](const Board::Seat& seat) {
    in_flight += *seat.in_flight;
    is_waited_for = is_waited_for || *seat.ready > 0;
  });
  return is_waited_for || in_flight >= gate_.config_.least_budget.count;
}

void Gate::Connection::sit() {
  Board::Part& part = gate_.part_;
  for (std::size_t word = 0; word < part.taken.size(); ++word) {
    for (std::uint64_t bits = *part.taken[word]; bits != UINT64_MAX;) {
      const int place = std::countr_one(bits);
      if (!part.taken[word]->compare_exchange_weak(bits, bits | std::uint64_t{1} << place,
                                                   std::memory_order_acquire, std::memory_order_relaxed))
        continue;
      seat_ = &part.seats[64 * word + place];
      return;
    }
  }
  seat_ = &unseen_seat_;
}

void Gate::Connection::set_load(std::uint64_t ready, std::uint64_t in_flight) {
  ready_ = ready;
  in_flight_ = in_flight;
  if (ready == 0) held_.reset();
  if (seat_ == nullptr) return;
  seat_->ready.set(for_the_board(ready));
  seat_->in_flight.set(for_the_board(in_flight));
  if (ready + in_flight > 0) return;
  if (seat_ != &unseen_seat_) {
    const auto index = static_cast<std::size_t>(seat_ - gate_.part_.seats.data());
    const std::uint64_t bit = std::uint64_t{1} << index % 64;
    Relaxed<std::uint64_t>& word = gate_.part_.taken[index / 64];
    word->fetch_and(~bit, std::memory_order_release);
    if (*word == 0) gate_.budget_.end_backlog();
  }
  seat_ = nullptr;
}

}  // namespace echelon
