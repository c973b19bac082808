#include "sim/calibrate/calibration.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>

#include "sim/calibrate/least_squares.h"
#include "sim/compare/lone_operation.h"
#include "workload/topology/generators.h"

namespace echelon::sim {
namespace {

constexpr double kSmallSizeWeight = 0.15;
/// These hold a setting near where it began when the logs cannot tell it from another. Latencies are held
/// harder: a few small runs show little of them, and a large run multiplies them.
constexpr double kPriorWeight = 0.005;
constexpr double kLatencyPriorWeight = 0.2;
constexpr double kFurthest = 7;  // The logarithm of a setting's greatest change.
/// Where a setting starts if the topology leaves it out.
constexpr Tuning kUsual{{0, 1e-6, 0, 2e-6, 8e-6, 30e-6, 1e12, 1e-6, 30e-6}};
/// A link that is not the bottleneck gives the fit no slope, so it also starts with each kind slowed.
constexpr double kSlowed = -1.2;

/// A point has, for each free setting, the logarithm of its change from `origin_`.
class Fit {
 public:
  Fit(const Topology& topology, const std::vector<NcclLog>& logs, const Placements& placements)
      : topology_(topology), logs_(logs), placements_(placements), origin_(Tuning::of(topology)) {
    const Times times = times_on(topology);
    for (std::size_t setting = 0; setting < Tuning::kCount; ++setting) {
      Tuning slower = Tuning::of(topology);
      const double usual = Tuning::is_a_limit(setting) ? limit_shown(setting) : kUsual.values[setting];
      const double start = slower.values[setting] > 0 ? slower.values[setting] : usual;
      slower.values[setting] = start * std::exp(Tuning::is_rate(setting) ? -kFurthest : kFurthest);
      if (start == 0 || !differ(times_on(slower.applied_to(topology)), times)) continue;
      if (setting == Tuning::nvlink_rate && !has_a_lone_host()) continue;
      if ((setting == Tuning::ring_step || setting == Tuning::tree_step) && !has_several_sizes_across_hosts())
        continue;
      free_.push_back(setting);
      origin_.values[setting] = start;
    }
  }

  using Times = Calibration::Times;
  const std::vector<std::size_t>& free_settings() const { return free_; }

  /// Across hosts, slow NVLinks and slow NICs look alike.
  bool has_a_lone_host() const {
    for (std::size_t log = 0; log < logs_.size(); ++log) {
      if (logs_[log].ranks > 1 && ranks_in_the_first_host(log) == logs_[log].ranks) return true;
    }
    return false;
  }

  Times times_on(const Topology& topology) const {
    Times times;
    times.reserve(logs_.size());
    for (std::size_t index = 0; index < logs_.size(); ++index) {
      std::vector<Bytes> sizes;
      sizes.reserve(logs_[index].rows.size());
      for (const NcclLog::Row& row : logs_[index].rows) sizes.push_back(row.size);
      times.push_back(LoneOperation(topology, logs_[index].kind, placements_[index], logs_[index].groups)
                          .times_of(sizes));
    }
    return times;
  }

  Tuning solve() const {
    const Residuals residuals = [&](const std::vector<double>& point) { return residuals_at(point); };
    const auto cost = [&](const std::vector<double>& point) {
      const std::vector<double> values = residuals(point);
      return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    };
    std::vector<double> best = least_squares(residuals, std::vector<double>(free_.size()));
    for (std::size_t at = 0; at < free_.size(); ++at) {
      if (free_[at] != Tuning::nvlink_rate && free_[at] != Tuning::nic_rate) continue;
      std::vector<double> start(free_.size());
      start[at] = kSlowed;
      if (std::vector<double> other = least_squares(residuals, start); cost(other) < cost(best))
        best = std::move(other);
    }
    return tuning_at(best);
  }

 private:
  int ranks_in_the_first_host(std::size_t log) const {
    const auto group = std::span(placements_[log]).first(logs_[log].ranks);
    return static_cast<int>(std::ranges::count_if(group, [&](GpuIndex gpu) {
      return topology_.host_index_of(gpu) == topology_.host_index_of(group[0]);
    }));
  }

  /// With one number of ranks, what a step costs looks like what an operation costs.
  bool has_several_sizes_across_hosts() const {
    std::set<int> sizes;
    for (std::size_t log = 0; log < logs_.size(); ++log) {
      if (ranks_in_the_first_host(log) < logs_[log].ranks) sizes.insert(logs_[log].ranks);
    }
    return sizes.size() > 1;
  }

  /// The rate at which the logs' operations of that kind stop. It is 0 unless others get clearly more out of
  /// a NIC, as slow NICs would otherwise explain them just as well.
  double limit_shown(std::size_t setting) const {
    constexpr double kClearlyMore = 1.1;
    double limit = 0;
    double its_share = 0;  // These two are of a NIC's rate.
    double best_share = 0;
    for (std::size_t index = 0; index < logs_.size(); ++index) {
      const NcclLog& log = logs_[index];
      const double beside = ranks_in_the_first_host(index);
      const auto [size, time] =
          std::ranges::max(log.rows, {}, [](const NcclLog::Row& row) { return row.size.count; });
      if (beside == log.ranks || size < Calibration::kLargeSize) continue;
      const HostShape& host = topology_.host_of(placements_[index][0]).shape;
      const double nics = std::ceil(beside * host.nics / host.gpus);
      const double plain = static_cast<double>(size.count) / time.count();
      const double bus = plain * (log.kind == TransferKind::allreduce ? 2 : 1) * (1 - 1.0 / log.ranks);
      const bool sends = log.kind == TransferKind::send;
      const bool is_a_ring = !sends && log.kind != TransferKind::alltoall;
      const double share = (sends       ? plain
                            : is_a_ring ? bus / nics
                                        : plain * (1 - beside / log.ranks) * beside / nics) *
                           log.groups;
      best_share = std::max(best_share, share);
      const bool is_relayed = topology_.rules.pxn && nics > 1;
      const Tuning::Setting shown = !sends       ? Tuning::ring_rate
                                    : is_relayed ? Tuning::relay_rate
                                                 : Tuning::send_rate;
      if (shown == setting && (sends || is_a_ring) && (sends ? plain : bus) > limit)
        std::tie(limit, its_share) = std::pair(sends ? plain : bus, share);
    }
    return best_share > kClearlyMore * its_share ? limit : 0;
  }

  static bool differ(const Times& some, const Times& others) {
    const auto alike = [](Seconds one, Seconds other) {
      return std::abs((one - other).count()) <= 1e-6 * other.count();
    };
    return !std::equal(some.begin(), some.end(), others.begin(), [&](const auto& one, const auto& other) {
      return std::equal(one.begin(), one.end(), other.begin(), alike);
    });
  }

  Tuning tuning_at(const std::vector<double>& point) const {
    Tuning tuning = origin_;
    for (std::size_t at = 0; at < free_.size(); ++at)
      tuning.values[free_[at]] *= std::exp(std::clamp(point[at], -kFurthest, kFurthest));
    return tuning;
  }

  std::vector<double> residuals_at(const std::vector<double>& point) const {
    const Times times = times_on(tuning_at(point).applied_to(topology_));
    std::vector<double> residuals = point;
    // Only small operations show what every operation pays.
    const bool has_small_sizes = std::ranges::any_of(logs_, [](const NcclLog& log) {
      return std::ranges::any_of(log.rows, [](const NcclLog::Row& row) {
        return row.size.count < Calibration::kLargeSize.count / 32;
      });
    });
    for (std::size_t at = 0; at < free_.size(); ++at) {
      const bool is_latency =
          free_[at] == Tuning::nvlink_latency || free_[at] == Tuning::nic_latency ||
          (!has_small_sizes && (free_[at] == Tuning::launch || free_[at] == Tuning::ramp));
      residuals[at] *= is_latency ? kLatencyPriorWeight : kPriorWeight;
    }
    for (std::size_t log = 0; log < logs_.size(); ++log) {
      for (std::size_t row = 0; row < times[log].size(); ++row) {
        const auto [size, time] = logs_[log].rows[row];
        const Seconds predicted = std::max(times[log][row], Seconds{1e-9});
        residuals.push_back((size >= Calibration::kLargeSize ? 1 : kSmallSizeWeight) *
                            std::log(predicted / time));
      }
    }
    return residuals;
  }

  const Topology& topology_;
  const std::vector<NcclLog>& logs_;
  const Placements& placements_;
  Tuning origin_;
  std::vector<std::size_t> free_;
};

void warn_if_faster(const char* name, Tuning::Setting rate, double efficiency, Calibration& result) {
  constexpr double kMargin = 1.02;
  if (result.after.values[rate] * efficiency <= kMargin * result.before.values[rate]) return;
  result.warnings.push_back(fmt::format(
      "The logs are faster than the topology's {} allow, so their rate was raised. "
      "Check that it is the right cluster, and its nccl.nvls; reduction in network switches is not modelled.",
      name));
}

}  // namespace

Calibration calibrate(const Topology& topology, const std::vector<NcclLog>& logs,
                      const Placements& placements) {
  const Fit fit(topology, logs, placements);
  Calibration result{.before = Tuning::of(topology), .after = fit.solve()};
  result.topology = result.after.applied_to(topology);
  for (const std::size_t setting : fit.free_settings()) result.fitted.at(setting) = true;
  result.times_before = fit.times_on(topology);
  result.times_after = fit.times_on(result.topology);
  if (result.before.values[Tuning::nvlink_rate] > 0 && !fit.has_a_lone_host())
    result.warnings.emplace_back("No log is from several GPUs of one host, so the NVLinks' rate was kept.");
  const Clos recipe = topology.recipe ? *topology.recipe : Clos{};
  warn_if_faster("NVLinks", Tuning::nvlink_rate, recipe.host.nvlink.value_or(Wire{}).efficiency, result);
  warn_if_faster("NICs", Tuning::nic_rate, recipe.nic.efficiency, result);
  return result;
}

}  // namespace echelon::sim
