#include "nccl-plugin/driver/sweep.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "nccl-plugin/base/clock.h"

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

SweepRunner::SweepRunner(const PluginLibrary& library, Bootstrap& bootstrap, const Sweep& sweep)
    : bootstrap_(bootstrap), sweep_(sweep) {
  std::vector<int> ranks(bootstrap.ranks());
  std::iota(ranks.begin(), ranks.end(), 0);
  const Call largest = call_of(*std::max_element(sweep.sizes.begin(), sweep.sizes.end()));
  communicator_ = Communicator::create(library, bootstrap, {ranks, {largest}, sweep.elements, sweep.device});
}

bool SweepRunner::is_shared_out() const {
  return sweep_.kind != TransferKind::allreduce && sweep_.kind != TransferKind::send;
}

Call SweepRunner::call_of(Bytes size) const {
  const int ranks = bootstrap_.ranks();
  const std::size_t count = size.count / sweep_.elements.width;
  return {.kind = sweep_.kind,
          .count = is_shared_out() ? count / ranks * ranks : count,
          .send_to = (bootstrap_.rank() + 1) % ranks,
          .receive_from = (bootstrap_.rank() + ranks - 1) % ranks};
}

SweepRow SweepRunner::measure(Bytes size) {
  Call call = call_of(size);
  SweepRow row{{call.count * sweep_.elements.width},
               is_shared_out() ? call.count / bootstrap_.ranks() : call.count};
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
    const Nanoseconds began = plugin::now();
    for (int i = 0; i < sweep_.operations_per_iteration; ++i) communicator_->run(call);
    time = Seconds(plugin::now() - began) / sweep_.operations_per_iteration;
  }

  std::vector<Seconds> means;
  std::vector<Seconds> slowest(mine.size());
  for (const std::vector<Seconds>& times : bootstrap_.all_gather(mine)) {
    if (times.size() != mine.size()) throw std::runtime_error("the ranks were started with different flags");
    means.push_back(mean(times));
    for (std::size_t i = 0; i < times.size(); ++i) slowest[i] = std::max(slowest[i], times[i]);
  }
  const Seconds time = over_ranks(means, sweep_.average);
  const double bandwidth = static_cast<double>(call.count * sweep_.elements.width) / 1e9 / time.count();
  return {time,
          percentile(slowest, 0.5),
          percentile(slowest, 0.99),
          bandwidth,
          bandwidth * bus_factor(call.kind, bootstrap_.ranks()),
          check(call)};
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
