#include "bench/driver/sweep.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <thread>

#include "base/clock.h"

namespace echelon::driver {
namespace {

Seconds mean(const std::vector<Seconds>& values) {
  return std::accumulate(values.begin(), values.end(), Seconds{0}) / values.size();
}

Seconds over_ranks(const std::vector<Seconds>& times, Sweep::Average average) {
  if (average == Sweep::Average::rank_zero) return times[0];
  if (average == Sweep::Average::mean) return mean(times);
  return percentile(times, average == Sweep::Average::least ? 0 : 1);
}

double bus_factor(TransferKind kind, double ranks) {
  if (kind == TransferKind::send || is_rooted(kind)) return 1;
  return (kind == TransferKind::allreduce ? 2 : 1) * (ranks - 1) / ranks;
}

}  // namespace

Seconds percentile(std::vector<Seconds> values, double fraction) {
  std::sort(values.begin(), values.end());
  return values[static_cast<std::size_t>(
                    std::max(std::ceil(fraction * static_cast<double>(values.size())), 1.0)) -
                1];
}

SweepRow Sweep::row_for(Bytes size, int ranks) const {
  const std::size_t shares = is_sharded(collective.kind) ? ranks : 1;
  const std::size_t count = size.count / elements.width / shares;
  return {{count * shares * elements.width}, count};
}

Measurement Sweep::measurement_of(Bytes size, int ranks, Seconds time) const {
  const double bandwidth = time > Seconds{0} ? static_cast<double>(size.count) / 1e9 / time.count() : 0;
  return {time, time, time, {time}, bandwidth, bandwidth * bus_factor(collective.kind, ranks)};
}

SweepRunner::SweepRunner(const PluginLibrary& library, Bootstrap& bootstrap, const Sweep& sweep)
    : bootstrap_(bootstrap), sweep_(sweep) {
  std::vector<int> ranks(bootstrap.ranks());
  std::iota(ranks.begin(), ranks.end(), 0);
  const auto create = [&](const Call& largest) {
    return Communicator::create(library, bootstrap, {ranks, {largest}, sweep.elements, sweep.device});
  };
  communicator_ = create(call_of(sweep.collective, std::ranges::max(sweep.sizes)));
  if (!sweep.background) return;
  background_call_ = call_of(sweep.background->collective, sweep.background->size);
  background_ = create(background_call_);
  background_->workspace().fill(background_call_, 0);
  hints_ = &library.table<echelon_hints_v1>("echelonHints_v", 1);
}

Call SweepRunner::call_of(Call collective, Bytes size) const {
  const int ranks = bootstrap_.ranks();
  collective.count = size.count / sweep_.elements.width;
  if (is_sharded(collective.kind)) collective.count -= collective.count % ranks;
  collective.send_to = (bootstrap_.rank() + 1) % ranks;
  collective.receive_from = (bootstrap_.rank() + ranks - 1) % ranks;
  return collective;
}

void SweepRunner::start(Communicator& communicator, const Call& call, echelon_role role) {
  hints_->set_role(role);
  communicator.start(call);
}

/// One thread drives both, as NCCL's proxy thread may.
void SweepRunner::run(const Call& call) {
  if (!background_) return communicator_->run(call);
  start(*communicator_, call, ECHELON_ROLE_BLOCKING);
  do {
    if (!is_background_running_) {
      start(*background_, background_call_, ECHELON_ROLE_BULK);
      ++background_begun_;
    }
    is_background_running_ = !background_->progress();
    std::this_thread::yield();
  } while (!communicator_->progress());
}

/// The ranks may have begun different numbers of its operations.
void SweepRunner::finish_the_background() {
  if (!background_) return;
  std::uint64_t most = 0;
  for (const auto& theirs : bootstrap_.all_gather<std::uint64_t>({background_begun_}))
    most = std::max(most, theirs.at(0));
  while (is_background_running_ && !background_->progress()) std::this_thread::yield();
  is_background_running_ = false;
  hints_->set_role(ECHELON_ROLE_BULK);
  for (; background_begun_ < most; ++background_begun_) background_->run(background_call_);
  hints_->set_role(ECHELON_ROLE_BLOCKING);
}

void SweepRunner::settle(Seconds time) {
  const Call call = call_of(sweep_.collective, std::ranges::max(sweep_.sizes));
  const Nanoseconds began = now();
  for (int count = 1;; count *= 2) {
    for (int i = 0; i < count; ++i) run(call);
    finish_the_background();
    if (bootstrap_.all_gather<Seconds>({now() - began}).at(0).at(0) >= time) return;
  }
}

SweepRow SweepRunner::measure(Bytes size) {
  Call call = call_of(sweep_.collective, size);
  SweepRow row = sweep_.row_for(size, bootstrap_.ranks());
  row.out_of_place = measure(call);
  call.in_place = true;
  row.in_place = measure(call);
  return row;
}

Measurement SweepRunner::measure(const Call& call) {
  communicator_->workspace().fill(call, ++salt_);
  // The background must not pause between the warm-up and the timed iterations.
  if (background_) bootstrap_.barrier();
  for (int i = 0; i < sweep_.warm_ups; ++i) run(call);
  if (!background_) bootstrap_.barrier();
  const auto background_done = [&] { return background_begun_ - (is_background_running_ ? 1 : 0); };
  const std::uint64_t done_before = background_done();
  std::vector<Seconds> mine(sweep_.iterations);
  for (Seconds& time : mine) {
    const Nanoseconds began = now();
    for (int i = 0; i < sweep_.operations_per_iteration; ++i) run(call);
    time = Seconds(now() - began) / sweep_.operations_per_iteration;
  }
  const auto background_bytes =
      static_cast<double>((background_done() - done_before) * background_call_.count * sweep_.elements.width);
  finish_the_background();

  std::vector<Seconds> means;
  std::vector<Seconds> slowest(mine.size());
  for (const std::vector<Seconds>& times : bootstrap_.all_gather(mine)) {
    if (times.size() != mine.size()) throw std::runtime_error("the ranks were started with different flags");
    means.push_back(mean(times));
    for (std::size_t i = 0; i < times.size(); ++i) slowest[i] = std::max(slowest[i], times[i]);
  }
  Measurement measured = sweep_.measurement_of({call.count * sweep_.elements.width}, bootstrap_.ranks(),
                                               over_ranks(means, sweep_.average));
  measured.median = percentile(slowest, 0.5);
  measured.p99 = percentile(slowest, 0.99);
  measured.times = slowest;
  if (background_)
    measured.background_bandwidth =
        background_bytes / 1e9 / (mean(mine).count() * sweep_.iterations * sweep_.operations_per_iteration);
  measured.wrong = check(call);
  return measured;
}

std::optional<std::uint64_t> SweepRunner::check(const Call& call) {
  if (sweep_.checks == 0) return std::nullopt;
  std::uint64_t mine = 0;
  for (int i = 0; i < sweep_.checks; ++i) {
    communicator_->workspace().fill(call, ++salt_);
    communicator_->run(call);
    mine += communicator_->workspace().count_wrong(call, salt_);
  }
  std::uint64_t wrong = 0;
  for (const auto& theirs : bootstrap_.all_gather<std::uint64_t>({mine})) wrong += theirs.at(0);
  return wrong;
}

}  // namespace echelon::driver
