#include "scheduler/paths/path_chooser.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

#include "scheduler/gate/admission.h"

namespace echelon {
namespace {

constexpr std::uint32_t kSmallestChunk = 16 << 10;
constexpr std::uint32_t kLargestChunk = 256 << 10;
/// The first chunks wait behind what the connection had posted before it spread.
constexpr std::uint64_t kTurnsToLearn = 64;
/// So often the chunks in flight are left to finish, as only one that meets none shows the round trip.
constexpr std::uint64_t kTurnsBetweenPauses = 8192;

double count_of(Nanoseconds time) { return static_cast<double>(time.count()); }

}  // namespace

void PathChooser::expect(BitRate rate, Seconds round_trip) {
  rate_ = std::max(rate_, rate.bytes_per_second() / 1e9);
  expected_latency_ = 1e9 * round_trip.count();
}

void PathChooser::enable(std::size_t path) {
  paths_.resize(std::max(paths_.size(), path + 1));
  Path& enabled = paths_[path];
  enabled.is_enabled = true;
  enabled.latency = enabled.load = enabled.carried = 0;
}

void PathChooser::disable(std::size_t path) {
  if (path < paths_.size()) paths_[path].is_enabled = false;
}

/// A little more than the round trip holds, and a fixed part. Hosts that meet at a link each keep that part
/// queued there, so they share the link evenly. A NIC's connections divide it between them. Much more would
/// reach a switch's ECN threshold, and DCQCN then nearly stops a queue pair that has just started.
double PathChooser::window() const {
  constexpr double kQueued = 8 * kSmallestChunk;
  constexpr double kEnoughToChoose = 18 * kSmallestChunk;
  // The interval is never below 10 us, which overstates a quick thread's.
  const double until_a_poll = std::max(poll_interval_ - 5e3, 0.0);
  const double round_trip =
      turns_ > kTurnsToLearn ? 1.25 * shortest_latency_ + until_a_poll : 1.25 * expected_latency_;
  return std::max(kQueued / choosers() + rate_ * round_trip, kEnoughToChoose / choosers());
}

std::uint32_t PathChooser::room() const {
  constexpr double kChunksInAWindow = 16;
  constexpr double kTimeForAChunk = 700;  // In nanoseconds. The proxy thread has to keep up with the NIC.
  const double limit = window();
  if (in_flight_ >= limit || (chunks_ > 0 && turns_ % kTurnsBetweenPauses == kTurnsToLearn)) return 0;
  // LL128's flags rely on cuts at multiples of 128 bytes.
  const double wanted = std::clamp<double>(
      std::max(limit / kChunksInAWindow, kTimeForAChunk * rate_ * choosers()), kSmallestChunk, kLargestChunk);
  return static_cast<std::uint32_t>(wanted) / kSmallestChunk * kSmallestChunk;
}

/// By Little's law a path moves its load in its latency. An overdue chunk shows that it has become slower.
double PathChooser::Path::time_to_arrive(double bytes, Nanoseconds now) const {
  constexpr double kUnknown = 1e9;
  double per_byte = latency > 0 ? latency / load : kUnknown;
  if (!chunks.empty()) per_byte = std::max(per_byte, count_of(now - chunks[0].posted) / chunks[0].load);
  return (in_flight + bytes) * per_byte;
}

std::optional<std::size_t> PathChooser::path_to_probe(bool has_time) const {
  constexpr std::uint64_t kTurnsBetweenProbes = 16;
  std::optional<std::size_t> oldest;
  for (std::size_t index = 0; index < paths_.size(); ++index) {
    const Path& path = paths_[index];
    if (!path.is_enabled || !path.chunks.empty()) continue;
    if (path.latency == 0) return index;
    if (!oldest || path.last_turn < paths_[*oldest].last_turn) oldest = index;
  }
  return has_time && turns_ - probed_at_ >= kTurnsBetweenProbes ? oldest : std::nullopt;
}

std::size_t PathChooser::post(std::uint32_t bytes, std::uint64_t behind, Nanoseconds now) {
  const double limit = window();
  std::optional<std::size_t> chosen;
  if (bytes >= kSmallestChunk) chosen = path_to_probe(static_cast<double>(behind) >= limit);
  if (chosen) {
    probed_at_ = turns_;
  } else {
    double soonest = std::numeric_limits<double>::infinity();
    for (std::size_t index = 0; index < paths_.size(); ++index) {
      const double time = paths_[index].time_to_arrive(bytes, now);
      if (paths_[index].is_enabled && time < soonest) std::tie(soonest, chosen) = std::pair(time, index);
    }
  }
  Path& path = paths_[chosen.value_or(0)];
  if (!polled_at_) polled_at_ = now;
  if (chunks_++ == 0) ++busy_;
  in_flight_ += bytes;
  path.in_flight += bytes;
  path.last_turn = ++turns_;
  // A small chunk's time is all round trip, and would make its path look slow.
  path.chunks.push_back({now, bytes, std::max(path.in_flight, 1.0), delivered_, in_flight_ >= limit,
                         chunks_ == 1 && (busy_ == 1 || turns_ % kTurnsBetweenPauses == kTurnsToLearn + 1),
                         bytes >= kSmallestChunk / 2});
  return chosen.value_or(0);
}

void PathChooser::on_done(std::size_t index, Nanoseconds now) {
  constexpr double kNewsWeight = 0.3;
  constexpr double kRateWeight = 0.1;
  constexpr double kLongerRoute = 1.1;
  Path& path = paths_[index];
  const Chunk chunk = path.chunks.front();
  path.chunks.pop_front();
  path.in_flight -= chunk.bytes;
  path.carried += chunk.bytes;
  in_flight_ -= chunk.bytes;
  delivered_ += chunk.bytes;
  if (--chunks_ == 0) {
    --busy_;
    polled_at_.reset();
  }
  if (!chunk.is_timed) return;

  const double latency = std::max(count_of(now - chunk.posted), 1.0);
  const double weight = path.latency > 0 ? kNewsWeight : 1;
  path.latency += weight * (latency - path.latency);
  path.load += weight * (chunk.load - path.load);
  if (chunk.was_first) shortest_latency_ *= kLongerRoute;
  shortest_latency_ = shortest_latency_ > 0 ? std::min(shortest_latency_, latency) : latency;
  const double rate = (delivered_ - chunk.delivered_before) / latency;
  if (chunk.filled_the_window || rate > rate_) rate_ += kRateWeight * (rate - rate_);
}

void PathChooser::on_poll(Nanoseconds now) {
  if (!polled_at_) return;
  poll_interval_ = next_poll_interval(poll_interval_, count_of(now - *polled_at_));
  polled_at_ = now;
}

void PathChooser::stop_timing() {
  polled_at_.reset();
  for (Path& path : paths_) {
    for (Chunk& chunk : path.chunks) chunk.is_timed = false;
  }
}

std::optional<std::size_t> PathChooser::take_the_least_used(std::size_t first) {
  std::optional<std::size_t> least;
  for (std::size_t index = first; index < paths_.size(); ++index) {
    if (paths_[index].is_enabled && (!least || paths_[index].carried < paths_[*least].carried)) least = index;
  }
  for (Path& path : paths_) path.carried = 0;
  return least;
}

}  // namespace echelon
