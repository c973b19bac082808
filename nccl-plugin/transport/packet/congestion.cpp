#include "nccl-plugin/transport/packet/congestion.h"

#include <algorithm>
#include <cmath>
#include <utility>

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

void StandingQueue::record(Nanoseconds delay, Nanoseconds now) {
  constexpr Nanoseconds kEpoch = std::chrono::seconds(10);
  if (now - epoch_began_ > kEpoch) {
    least_ = {delay, least_[0]};
    epoch_began_ = now;
  }
  least_[0] = std::min(least_[0], delay);
  least_in_round_ = std::min(least_in_round_, delay);
}

Nanoseconds StandingQueue::end_round() {
  const Nanoseconds least = std::exchange(least_in_round_, Nanoseconds::max());
  return least == Nanoseconds::max() ? Nanoseconds{0} : least - std::min({least_[0], least_[1], least});
}

Nanoseconds CongestionWindow::probe_timeout() const {
  if (smoothed_ == Nanoseconds{0}) return milliseconds(10);
  return smoothed_ + std::max<Nanoseconds>(4 * variation_, milliseconds(1));
}

void CongestionWindow::on_round_trip(Nanoseconds sent, std::uint16_t arrival, Nanoseconds now) {
  const Nanoseconds sample = now - sent;
  if (smoothed_ == Nanoseconds{0}) smoothed_ = sample;
  variation_ += (abs(smoothed_ - sample) - variation_) / 4;
  smoothed_ += (sample - smoothed_) / 8;
  latest_ = sample;
  way_out_ += kStampTick * static_cast<std::int16_t>(arrival - stamp_of(sent) - stamp_of(way_out_));
  on_the_way_out_.record(way_out_, now);
  in_the_round_trip_.record(sample, now);
}

void CongestionWindow::on_delivered(std::uint32_t packets, std::uint32_t marked) {
  delivered_in_round_ += packets;
  delivered_ += packets;
  marked_ += marked;
}

void CongestionWindow::end_round() {
  // Yielding to the queue that acknowledgements meet would idle this direction whenever the other is busy.
  // The round trip only bounds what the peer's clock can make us believe.
  const Nanoseconds queue = std::min(on_the_way_out_.end_round(), in_the_round_trip_.end_round());
  double factor = 1;
  if (lost_ >= kLeastHeavyLoss && lost_ * kHeavyLossOneIn > delivered_ + lost_) {
    factor = kDeepestCut;
    lost_ = delivered_ = 0;
  } else if (marked_ > 0) {
    factor = 1 - 0.5 * std::clamp(1.0 * marked_ / (delivered_in_round_ + 1), 0.1, 1.0);
  } else if (queue > kTolerableQueue && was_bulky_) {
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
  delivered_in_round_ = marked_ = 0;
  was_full_ = was_bulky_ = false;
}

void CongestionWindow::on_outage() {
  window_ = kSmallestWindow;
  is_starting_ = true;
}

}  // namespace echelon::plugin
