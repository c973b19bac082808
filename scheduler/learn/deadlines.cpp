#include "scheduler/learn/deadlines.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

namespace echelon {
namespace {

/// Short waits put together the best part of each lap. Longer ones would carry each lap's contention with
/// them.
const std::size_t kNearestWaiters = getenv("W") ? atoi(getenv("W")) : 8;
constexpr std::size_t kMostLookedAt = 512;

/// Events are numbered: an operation's readiness is even, and its end is odd.
class Events {
 public:
  explicit Events(std::span<const Lap* const> laps) : laps_(laps) {}

  std::size_t count() const { return 2 * laps_[0]->timings.size(); }

  double total_time(std::size_t event) const {
    double total = 0;
    for (const Lap* lap : laps_) total += time_of(event, *lap);
    return total;
  }

  /// Below zero if `later` ever came first. With no `later`, it is the time to the next iteration.
  double least_time(std::size_t event, std::optional<std::size_t> later) const {
    double least = Timing::kNever;
    for (const Lap* lap : laps_)
      least = std::min(least, (later ? time_of(*later, *lap) : lap->length) - time_of(event, *lap));
    return least;
  }

 private:
  static double time_of(std::size_t event, const Lap& lap) {
    const Timing& timing = lap.timings[event / 2];
    return event % 2 == 0 ? timing.ready : timing.end;
  }

  std::span<const Lap* const> laps_;
};

}  // namespace

std::vector<double> leads_in(std::span<const Lap* const> laps) {
  const Events events(laps);
  std::vector<std::pair<double, std::size_t>> order;
  for (std::size_t event = 0; event < events.count(); ++event) {
    if (const double time = events.total_time(event); time < Timing::kNever) order.emplace_back(time, event);
  }
  std::sort(order.begin(), order.end());

  std::vector<double> leads(events.count());
  for (std::size_t at = order.size(); at-- > 0;) {
    const std::size_t event = order[at].second;
    double lead = event % 2 == 0 ? events.least_time(event, event + 1) + leads[event + 1] : -Timing::kNever;
    std::size_t waiters = 0;
    for (std::size_t next = at + 1;
         next < std::min(order.size(), at + kMostLookedAt) && waiters < kNearestWaiters; ++next) {
      const double wait = events.least_time(event, order[next].second);
      if (wait < 0) continue;
      lead = std::max(lead, wait + leads[order[next].second]);
      ++waiters;
    }
    leads[event] = waiters < kNearestWaiters ? std::max(lead, events.least_time(event, std::nullopt)) : lead;
  }
  std::vector<double> of_ends(leads.size() / 2);
  for (std::size_t operation = 0; operation < of_ends.size(); ++operation)
    of_ends[operation] = leads[2 * operation + 1];
  return of_ends;
}

}  // namespace echelon
