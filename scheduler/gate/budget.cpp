#include "scheduler/gate/budget.h"

#include <algorithm>
#include <tuple>

namespace echelon {
namespace {

constexpr std::uint64_t kChunksPerBudget = 4;
constexpr std::uint64_t kSmallestChunk = 8192;
/// An acknowledgement waits for up to a chunk of the traffic coming the other way, so on slow
/// links chunks are kept short in time as well.
constexpr Seconds kLongestChunk{1.5e-3};
constexpr double kBudgetRoundTrips = 2;
/// Bounds on what is believed of the board. They keep the arithmetic in range.
constexpr double kLeastRate = 1e4;
constexpr double kMostRate = 1e13;

}  // namespace

Budget::Budget(const GateConfig& config, Board& board, std::size_t part)
    : config_(config), board_(board), part_(board.parts.at(part)) {
  set_limits();
}

// What a NIC claims says little about a shaped or shared link, so the budget starts at its least
// and doubles for as long as that raises the measured rate.
std::uint64_t Budget::own_budget() const {
  if (!round_trip_.settled()) return 0;
  const Seconds round_trip = std::max(*round_trip_.value(), farthest_);
  const double wanted = std::max(kBudgetRoundTrips * rate() * round_trip.count(), probe_.floor(rate()));
  return static_cast<std::uint64_t>(std::clamp(wanted, static_cast<double>(config_.least_budget.count),
                                               static_cast<double>(config_.most_budget.count)));
}

void Budget::set_limits() {
  const std::uint64_t measured = std::max(own_budget(), neighbours_budget_);
  const double highest = std::max(rate(), static_cast<double>(neighbours_rate_));
  const double speed = highest > 0 ? std::clamp(highest, kLeastRate, kMostRate) : 0;
  // A gate starts with a few chunks sent one at a time, to learn a round trip that no queue of
  // its own has lengthened.
  const std::uint64_t budget =
      measured > 0 ? std::clamp(measured, config_.least_budget.count, config_.most_budget.count)
                   : kSmallestChunk;
  const auto short_chunk = static_cast<std::uint64_t>(speed * kLongestChunk.count());
  const std::uint64_t chunk = std::max(
      std::min(budget / kChunksPerBudget, short_chunk) / kChunkAlignment * kChunkAlignment, kSmallestChunk);
  budget_.set(budget);
  chunk_.set(chunk);
  floor_interval_.set(static_cast<std::uint64_t>(static_cast<double>(chunk) / config_.floor_share) - chunk);
  nanoseconds_per_byte_.set(speed > 0 ? 1e9 / (speed * kBusyShare) : 0);
  patience_.set(std::max(config_.longest_hold.count(), 2 * limits().time_for(budget)));
}

void Budget::hear_neighbours(Nanoseconds now) {
  constexpr Nanoseconds kRemembered = std::chrono::seconds(20);
  if (is_busy_.test_and_set(std::memory_order_acquire)) return;
  refreshed_at_.set(now.count());
  part_.measured_at.set(now.count());
  part_.budget.set(own_budget());
  part_.bytes_per_second.set(static_cast<std::uint64_t>(std::min(rate(), kMostRate)));
  neighbours_budget_ = neighbours_rate_ = 0;
  board_.for_each_part([&](const Board::Part& part) {
    if (&part == &part_ || !is_recent(*part.measured_at, now.count(), kRemembered.count())) return;
    neighbours_budget_ = std::max(neighbours_budget_, *part.budget);
    neighbours_rate_ = std::max(neighbours_rate_, *part.bytes_per_second);
  });
  set_limits();
  is_busy_.clear(std::memory_order_release);
}

void Budget::record(const Sample& sample) {
  if (is_busy_.test_and_set(std::memory_order_acquire)) return;
  const Nanoseconds now = sample.acknowledged;
  const auto inputs = [&] { return std::tuple(round_trip_.settled(), round_trip_.value(), farthest_); };
  const auto before = inputs();
  round_trip_.record(sample.posted, now, sample.nic_was_empty);
  // A distant peer needs more in flight than the nearest one does, for as long as it is sent to.
  if (sample.round_trip && (*sample.round_trip >= farthest_ || now - farthest_at_ > 8 * farthest_)) {
    farthest_ = *sample.round_trip;
    farthest_at_ = now;
  }
  const std::uint64_t bytes = *board_.acknowledged;
  const std::uint64_t budget = own_budget();
  // A sample spans many budgets, so that when exactly acknowledgements are reaped matters little.
  const bool has_a_rate =
      *is_backlogged_ && round_trip_.settled() &&
      rate_.record(bytes - sampled_bytes_, now - sampled_at_, 8 * *budget_, 32 * *round_trip_.value());
  if (has_a_rate) probe_.on_sample(rate(), static_cast<double>(budget));
  if (has_a_rate || inputs() != before) set_limits();
  sampled_at_ = now;
  sampled_bytes_ = bytes;
  is_backlogged_.set(sample.is_backlogged);
  is_busy_.clear(std::memory_order_release);
}

}  // namespace echelon
