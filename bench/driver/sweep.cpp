#include "bench/driver/sweep.h"

#include <algorithm>
#include <cmath>
#include <numeric>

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
  if (kind == TransferKind::send) return 1;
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
  const std::size_t shares = kind == TransferKind::allreduce || kind == TransferKind::send ? 1 : ranks;
  const std::size_t count = size.count / elements.width / shares;
  return {{count * shares * elements.width}, count};
}

Measurement Sweep::measurement_of(Bytes size, int ranks, Seconds time) const {
  const double bandwidth = time > Seconds{0} ? static_cast<double>(size.count) / 1e9 / time.count() : 0;
  return {time, time, time, bandwidth, bandwidth * bus_factor(kind, ranks)};
}

SweepRunner::SweepRunner(const PluginLibrary& library, Bootstrap& bootstrap, const Sweep& sweep)
    : bootstrap_(bootstrap), sweep_(sweep) {
  std::vector<int> ranks(bootstrap.ranks());
  std::iota(ranks.begin(), ranks.end(), 0);
  const Call largest = call_of(*std::max_element(sweep.sizes.begin(), sweep.sizes.end()));
  communicator_ = Communicator::create(library, bootstrap, {ranks, {largest}, sweep.elements, sweep.device});
}

Call SweepRunner::call_of(Bytes size) const {
  const int ranks = bootstrap_.ranks();
  return {.kind = sweep_.kind,
          .count = sweep_.row_for(size, ranks).size.count / sweep_.elements.width,
          .send_to = (bootstrap_.rank() + 1) % ranks,
          .receive_from = (bootstrap_.rank() + ranks - 1) % ranks};
}

SweepRow SweepRunner::measure(Bytes size) {
  Call call = call_of(size);
  SweepRow row = sweep_.row_for(size, bootstrap_.ranks());
  row.out_of_place = measure(call);
  call.in_place = true;
  row.in_place = measure(call);
  return row;
}

Measurement SweepRunner::measure(const Call& call) {
  communicator_->workspace().fill(call, ++salt_);
  for (int i = 0; i < sweep_.warm_ups; ++i) communicator_->run(call);
  bootstrap_.barrier();
  std::vector<Seconds> mine(sweep_.iterations);
  for (Seconds& time : mine) {
    const Nanoseconds began = now();
    for (int i = 0; i < sweep_.operations_per_iteration; ++i) communicator_->run(call);
    time = Seconds(now() - began) / sweep_.operations_per_iteration;
  }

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
