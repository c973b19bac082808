#include "nccl-plugin/packet/congestion.h"

#include <algorithm>
#include <cmath>

namespace echelon::plugin {
namespace {

using std::chrono::milliseconds;

constexpr double kSmallestWindow = 4;
constexpr double kDeepestCut = 0.7;
/// Above the pauses of a host whose threads share cores, which look like a queue.
constexpr Nanoseconds kTolerableQueue = milliseconds(10);
constexpr std::uint32_t kHeavyLossOneIn = 25;
constexpr std::uint32_t kLeastHeavyLoss = 6;
constexpr std::uint32_t kLossMemory = 512;

}  // namespace

Nanoseconds CongestionWindow::probe_timeout() const {
  if (smoothed_ == Nanoseconds{0}) return milliseconds(10);
  return smoothed_ + std::max<Nanoseconds>(4 * variation_, milliseconds(1));
}

void CongestionWindow::on_round_trip(Nanoseconds sample, Nanoseconds now) {
  constexpr Nanoseconds kEpoch = std::chrono::seconds(10);
  if (smoothed_ == Nanoseconds{0}) smoothed_ = sample;
  variation_ += (abs(smoothed_ - sample) - variation_) / 4;
  smoothed_ += (sample - smoothed_) / 8;
  latest_ = sample;
  if (now - epoch_began_ > kEpoch) {
    least_ = {sample, least_[0]};
    epoch_began_ = now;
  }
  least_[0] = std::min(least_[0], sample);
  least_in_round_ = std::min(least_in_round_, sample);
}

void CongestionWindow::on_delivered(std::uint32_t packets, std::uint32_t marked) {
  delivered_in_round_ += packets;
  delivered_ += packets;
  marked_ += marked;
}

void CongestionWindow::end_round() {
  const Nanoseconds queue = least_in_round_ - std::min({least_[0], least_[1], least_in_round_});
  double factor = 1;
  if (lost_ >= kLeastHeavyLoss && lost_ * kHeavyLossOneIn > delivered_ + lost_) {
    factor = kDeepestCut;
    lost_ = delivered_ = 0;
  } else if (marked_ > 0) {
    factor = 1 - 0.5 * std::clamp(1.0 * marked_ / (delivered_in_round_ + 1), 0.1, 1.0);
  } else if (queue > kTolerableQueue && least_in_round_ != Nanoseconds::max()) {
    factor = std::max(kDeepestCut, (1 + Seconds(kTolerableQueue) / queue) / 2);
  }
  is_starting_ = is_starting_ && factor == 1;
  // Growth by the square root is quick at any size, and still lets a smaller flow catch up.
  if (factor == 1 && was_full_) window_ += is_starting_ ? window_ : std::sqrt(window_) / 3;
  window_ = std::clamp(window_ * factor, kSmallestWindow, 1.0 * kLargest);

  if (delivered_ > kLossMemory) {
    delivered_ /= 2;
    lost_ /= 2;
  }
  least_in_round_ = Nanoseconds::max();
  delivered_in_round_ = marked_ = 0;
  was_full_ = false;
}

void CongestionWindow::on_outage() {
  window_ = kSmallestWindow;
  is_starting_ = true;
}

}  // namespace echelon::plugin
