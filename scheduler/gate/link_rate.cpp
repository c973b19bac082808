#include "scheduler/gate/link_rate.h"

#include <utility>

namespace echelon {
namespace {

using std::chrono::milliseconds;

/// Shares of the best rate. They cover its error, so that a queue which has formed drains again.
constexpr double kUnderTheBest = 0.995;
constexpr double kWhileLate = 0.982;
/// Headers leave a sound link at least this share of its nominal rate.
constexpr double kSound = 0.9;
constexpr Nanoseconds kShortestSample = milliseconds(10);
constexpr Nanoseconds kLongestRoundTrip = milliseconds(100);
constexpr Nanoseconds kSpan = milliseconds(250);
/// In bytes a nanosecond. The first keeps the gate's arithmetic in range, and the second is 100 Gbit/s.
constexpr double kLeastRate = 1e-5;
constexpr double kMostOfAnUnknownLink = 12.5;

}  // namespace

LinkRate::LinkRate(std::optional<BitRate> nominal)
    : highest_(nominal ? std::max(nominal->bytes_per_second() / 1e9, kLeastRate) : kMostOfAnUnknownLink),
      presumed_(nominal ? kSound * highest_ : 0) {
  generation_.set(1);
  estimate_.spans[0] = presumed_;
  value_.set(highest_);
  delivered_.set(highest_);
}

/// Long enough that it matters little when exactly completions were polled.
bool LinkRate::Sample::is_long_enough() const {
  constexpr double kFewestBytes = 1 << 20;
  return time > kSpan || (time >= std::max(kShortestSample, 4 * longest_round_trip) && bytes >= kFewestBytes);
}

void LinkRate::Sample::add(const Completion& completion, const Step& step) {
  const Nanoseconds round_trip = std::min(completion.round_trip, kLongestRoundTrip);
  // It ends between two polls, never among the completions of one.
  if (end == Nanoseconds::max() && step.time > Nanoseconds{0} && is_long_enough())
    end = completion.time - step.time;
  if (end == Nanoseconds::max()) {
    time += step.time;
    posted += step.posted;
    held += completion.gate_holds ? step.time : Nanoseconds{0};
    longest_round_trip = std::max(longest_round_trip, round_trip);
  }
  // A chunk that was leaving at either moment counts in part.
  const Nanoseconds left = completion.time - round_trip;
  const Nanoseconds inside = std::min(left, end) - std::max(left - step.on_the_link, start);
  if (inside <= Nanoseconds{0}) return;
  const double share = inside == step.on_the_link ? 1 : Seconds(inside) / step.on_the_link;
  bytes += share * step.acknowledged;
  late_bytes += completion.is_late ? share * step.acknowledged : 0;
}

double LinkRate::record(const Completion& completion) {
  if (is_recording_.test_and_set(std::memory_order_acquire)) return 0;
  double piled_up = 0;
  const std::uint64_t posted = completion.acknowledged + completion.in_flight;
  const auto bytes = static_cast<double>(beyond(completion.acknowledged, acknowledged_));
  const bool was_busy = beyond(acknowledged_, completion.empty_at) > 0;
  // After a pause, it is not known since when another process's bytes were leaving.
  if (was_busy || (was_holding_ && bytes == completion.bytes)) {
    const double on_the_link = std::clamp<double>(bytes / *delivered_, 1, kShortestSample.count());
    const Nanoseconds since = was_busy ? recorded_at_ : std::max(recorded_at_, completion.posted);
    const Step step{std::max(completion.time - since, Nanoseconds{0}),
                    static_cast<double>(beyond(posted, posted_)), bytes,
                    Nanoseconds{static_cast<std::int64_t>(on_the_link)}};
    if (step.time > Nanoseconds{0} &&
        completion.time - sample_.longest_round_trip - step.on_the_link > sample_.end) {
      const Sample sample = std::exchange(sample_, {recorded_at_});
      take(sample, static_cast<double>(completion.in_flight));
      piled_up = next_instalment(sample);
    }
    sample_.add(completion, step);
  }
  recorded_at_ = std::max(recorded_at_, completion.time);
  acknowledged_ = completion.acknowledged;
  posted_ = posted;
  was_holding_ = completion.gate_holds;
  is_recording_.clear(std::memory_order_release);
  return piled_up;
}

double LinkRate::Estimate::median() const {
  return std::clamp(samples[0], std::min(samples[1], samples[2]), std::max(samples[1], samples[2]));
}

/// Only time in which bytes were late makes a rate old.
void LinkRate::Estimate::add(double rate, Nanoseconds late_time) {
  if ((span_age += late_time) > kSpan) {
    spans = {0, spans[0], spans[1]};
    span_age = {};
  }
  samples = {rate, samples[0], samples[1]};
  spans[0] = std::max(spans[0], median());
}

void LinkRate::take(const Sample& sample, double in_flight) {
  constexpr int kLateSamplesToAct = 3;
  Estimate& estimate = estimate_;
  const double rate = value();
  const double best_before = estimate.best();
  const auto time = static_cast<double>(sample.time.count());
  const double delivered = std::clamp(sample.bytes / time, kLeastRate, highest_);
  // A queue that grows slowly, or was there when the round trips were measured, makes no chunk look late.
  const bool was_held = 10 * sample.held > 9 * sample.time;
  const bool piles_up = was_held && sample.bytes < 0.996 * sample.posted;
  const bool is_late = (piles_up || 2 * sample.late_bytes > sample.bytes) && estimate.draining <= 0;
  estimate.has_just_fallen = estimate.has_just_fallen && (is_late || estimate.draining > 0);
  estimate.draining -= sample.bytes;
  estimate.late_samples = is_late ? estimate.late_samples + 1 : 0;
  // More than the best is believed only if it was posted too, and is not just acknowledgements that were held
  // up.
  const double believable = estimate.has_met_a_queue ? std::max(sample.posted / time, best_before) : highest_;
  estimate.add(std::min(delivered, believable), is_late ? sample.time : Nanoseconds{0});
  delivered_.set(estimate.median() > 0 ? estimate.median() : delivered);

  // With no queue at the NIC, late bytes mean that a path has become longer.
  if (!is_late && estimate.draining <= 0 && estimate.probe == 0 && 10 * sample.late_bytes > sample.bytes)
    generation_.add(1);

  const bool stays_late = estimate.late_samples >= kLateSamplesToAct;
  if (estimate.best() < 0.97 * best_before ||
      (!estimate.has_met_a_queue && stays_late && estimate.best() != presumed_)) {
    estimate.has_just_fallen = estimate.best() < kSound * rate;
    // The oldest span may hold a sample from while the link was slowing down.
    if (estimate.has_just_fallen && estimate.spans[1] > 0) estimate.spans[2] = 0;
    return settle(in_flight, in_flight);
  }
  if (!estimate.has_met_a_queue) return;
  if (estimate.probe > 0) {
    const bool follows = delivered >= (best_before + rate) / 2;
    estimate.undelivered = follows ? 0 : estimate.undelivered + (rate - delivered) * time;
    // It also ran between the samples, for up to a quarter as long.
    if (is_late && !follows) return settle(1.25 * estimate.undelivered, in_flight);
  }
  if (estimate.probe == 0 && stays_late && delivered > kSound * rate) {
    // The gate has done what it can, so the delay is on the way to the peers.
    generation_.add(1);
    estimate.late_samples = 0;
    if (std::exchange(estimate.has_just_fallen, false)) return probe_boldly();
  }
  if (sample.held > Nanoseconds{0} && estimate.draining <= 0 && --estimate.samples_to_a_probe < 0)
    probe_further();
  const double share = estimate.probe > 0 ? 1 + estimate.probe : is_late ? kWhileLate : kUnderTheBest;
  value_.set(std::min(share * estimate.best(), highest_));
}

/// The link's limit has been found.
void LinkRate::settle(double excess, double in_flight) {
  Estimate& estimate = estimate_;
  estimate.has_met_a_queue = true;
  estimate.late_samples = 0;
  estimate.draining = in_flight;
  estimate.probe = estimate.undelivered = 0;
  // A probe costs order, and a sound link has little more to give.
  estimate.samples_to_a_probe = estimate.best() > kSound * highest_ ? 100 : 8;
  value_.set(kUnderTheBest * estimate.best());
  estimate.excess = std::clamp(excess, 0.0, in_flight);
}

/// Part of the excess may be at a slow peer. So it is made up for by halves, and only while the link is full.
double LinkRate::next_instalment(const Sample& sample) {
  if (estimate_.samples[0] < kSound * estimate_.best()) estimate_.excess = 0;
  const double instalment = std::min(estimate_.excess, sample.bytes / 2);
  estimate_.excess -= instalment;
  if (instalment > 0) estimate_.draining = std::max(estimate_.draining, instalment);
  return instalment;
}

void LinkRate::probe_further() {
  constexpr double kFirst = 0.01;
  constexpr double kGrowth = 4;
  constexpr double kLargest = 1e6;
  estimate_.probe = std::clamp(kGrowth * estimate_.probe, kFirst, kLargest);
  estimate_.samples_to_a_probe = 0;
}

void LinkRate::probe_boldly() {
  estimate_.probe = std::max(estimate_.probe, 1.0);
  value_.set(std::min((1 + estimate_.probe) * estimate_.best(), highest_));
}

void LinkRate::recall(double delivered) {
  constexpr double kFar = 1.25;
  if (std::min(delivered, highest_) < kFar * value() || is_recording_.test_and_set(std::memory_order_acquire))
    return;
  sample_ = {recorded_at_};
  if (delivered < highest_) {
    estimate_.spans[0] = delivered;
    estimate_.probe = 0;
    value_.set(delivered);
  } else {
    probe_boldly();
  }
  is_recording_.clear(std::memory_order_release);
}

}  // namespace echelon
