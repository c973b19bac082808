#include "cluster/coordinator_clock.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/text.h"

namespace echelon::cluster {

std::string CoordinatorClock::heartbeat(const std::string& coordinator, Seconds its_time) {
  return fmt::format("{} {:.6f}", coordinator, its_time.count());
}

void CoordinatorClock::hear(std::string_view heartbeat, Seconds now) {
  // A minute's worth, in which ordinary clocks drift apart by a few milliseconds.
  constexpr std::size_t kRemembered = 30;
  const std::vector<std::string> words = split(heartbeat, ' ');
  const std::optional<double> time = words.size() == 2 ? parse_number(words[1]) : std::nullopt;
  if (!time || *time < 0 || *time > 1e11) return;
  if (words[0] != coordinator_) offsets_.clear();
  if (offsets_.size() == kRemembered) offsets_.pop_front();
  coordinator_ = words[0];
  latest_ = Seconds{*time};
  offsets_.push_back(latest_ - now);
}

std::optional<Seconds> CoordinatorClock::offset() const {
  if (offsets_.empty()) return std::nullopt;
  return *std::max_element(offsets_.begin(), offsets_.end());
}

std::optional<Seconds> CoordinatorClock::scatter() const {
  if (offsets_.size() < 2) return std::nullopt;
  std::vector<Seconds> sorted(offsets_.begin(), offsets_.end());
  std::sort(sorted.rbegin(), sorted.rend());
  return sorted[0] - sorted[1];
}

}  // namespace echelon::cluster
