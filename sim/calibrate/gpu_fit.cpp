#include "sim/calibrate/gpu_fit.h"

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "base/in_parallel.h"
#include "base/text.h"
#include "sim/calibrate/least_squares.h"
#include "sim/engine/engine.h"
#include "workload/compute/estimate.h"
#include "workload/job/training_graph.h"

namespace echelon::sim {
namespace {

/// Beyond a few percent its square grows only in a line, so that a run that swapped or stalled counts little.
double robust_error(double predicted, double measured) {
  constexpr double kUsual = 0.03;
  const double error = std::log(std::max(predicted, 1e-3 * measured) / measured);
  return error / std::pow(1 + error * error / (kUsual * kUsual), 0.25);
}

/// `errors` gives residuals whose squares add up to a mean. Each constant moves on a scale that keeps it
/// within its bounds, and pays `pull` for leaving the prior, so that those stay which the data says nothing
/// of.
template <typename Owner, std::size_t Count, typename Errors>
Owner fit_constants(const std::array<Constant<Owner>, Count>& constants, const Owner& prior,
                    const Owner& start, double pull, const Errors& errors) {
  const auto point_of = [&](const Owner& owner) {
    std::vector<double> point;
    point.reserve(Count);
    for (const auto& [key, member, least, most] : constants) {
      const double share =
          std::clamp(std::log(owner.*member / least) / std::log(most / least), 1e-3, 1 - 1e-3);
      point.push_back(std::log(share / (1 - share)));
    }
    return point;
  };
  const auto owner_at = [&](const std::vector<double>& point) {
    Owner owner = prior;
    auto coordinate = point.begin();
    for (const auto& [key, member, least, most] : constants)
      owner.*member = least * std::pow(most / least, 1 / (1 + std::exp(-*coordinate++)));
    return owner;
  };
  const auto residuals = [&](const std::vector<double>& point) {
    const Owner owner = owner_at(point);
    std::vector<double> all = errors(owner);
    for (const auto& constant : constants)
      all.push_back(pull * std::log(owner.*constant.member / prior.*constant.member));
    return all;
  };
  return owner_at(least_squares(residuals, point_of(start)));
}

/// A job with no graph, as those of many large ones would not fit in memory.
struct MeasuredJob {
  std::string name;
  std::string file;
  Scenario site;
  Description description;
  std::vector<GpuIndex> placement;
  const Gpu* gpu;
  Seconds exchange;
  double weight = 0;

  Training timed(const TimeConstants& constants) const {
    Description job = description;
    estimate_times(job, *gpu, constants, exchange);
    return job.training;
  }

  /// An iteration with nothing on the network. It is quick, and follows the constants as the simulator does.
  double outline(const TimeConstants& constants) const {
    const Training job = timed(constants);
    const PipelineSchedule& pipeline = job.pipeline;
    const double exchanges = (job.recompute == Recompute::full ? 6.0 : 4.0) * job.layers / job.stages() *
                             (job.overlap.tensor.value_or(false) ? 0
                              : job.shards_share_a_host          ? job.exposed_in_a_host
                                                                 : 1);
    const double turns = pipeline.micro_batches + (job.stages() - 1.0) / pipeline.chunks;
    return (turns * (job.forward + job.backward + exchanges * exchange) +
            pipeline.micro_batches * (job.head_forward + job.head_backward) + job.optimizer)
        .count();
  }

  double simulated(const TimeConstants& constants) const {
    const Training job = timed(constants);
    Scenario scenario = site;
    scenario.jobs.push_back({name, training_graph(job, file, description.kept_micro_batches), placement});
    return simulate(Model(scenario), {}, {{{0, {}, 1}}, {}, site.hardware}).end.count();
  }
};

std::vector<MeasuredJob> read_measured(const std::string& file, const ScenarioOptions& options,
                                       GpuCatalogue& catalogue) {
  std::vector<MeasuredJob> jobs;
  for_each_job_alone(file, options, [&](Scenario scenario, const SourceLine& where) {
    const Job job = std::move(scenario.jobs[0]);
    if (!job.description || !job.description->measured) return;
    if (!job.description->wants_an_estimate)
      throw InputError(where,
                       "a measured job needs a 'model', and neither 'compute.forward' nor 'compute.tflops'");
    scenario.jobs.clear();
    const Gpu& gpu = catalogue.gpu_of(scenario.topology.host_of(job.placement[0]).shape, scenario.hardware);
    const Seconds exchange = exchange_time(job.description->training, scenario.topology, job.placement);
    jobs.push_back({job.name, file, std::move(scenario), *job.description, job.placement, &gpu, exchange});
  });
  if (jobs.empty()) throw InputError({file}, "has no job with 'measured', the time of an iteration");
  return jobs;
}

GpuCalibration subject_of(const std::vector<MeasuredJob>& jobs) {
  const MeasuredJob& first = jobs[0];
  std::set<std::string> gpus;
  for (const MeasuredJob& job : jobs) {
    gpus.insert(job.gpu->name());
    if (job.description.framework == first.description.framework &&
        job.description.precision == first.description.precision &&
        job.gpu->names.back() == first.gpu->names.back())
      continue;
    throw InputError({job.file},
                     fmt::format("jobs {} and {} differ in GPU, framework or precision; calibrate them apart",
                                 quote(job.name), quote(first.name)));
  }
  return {{gpus.begin(), gpus.end()}, first.description.framework, first.description.precision};
}

}  // namespace

GpuFit fit_times(const std::vector<std::string>& files, const ScenarioOptions& options,
                 GpuCatalogue& catalogue, bool refits) {
  constexpr int kRounds = 2;
  std::vector<MeasuredJob> jobs;
  for (const std::string& file : files) {
    std::vector<MeasuredJob> own = read_measured(file, options, catalogue);
    for (MeasuredJob& job : own) job.weight = 1 / std::sqrt(own.size() * files.size());
    std::ranges::move(own, std::back_inserter(jobs));
  }
  GpuFit fit{subject_of(jobs), std::vector<GpuFit::Row>(jobs.size())};
  const TimeConstants prior =
      catalogue.times_for(*jobs[0].gpu, jobs[0].site.hardware, jobs[0].description).value_or(TimeConstants{});
  // More runs outweigh the prior, but not without end: much of their error is the model's, and is shared.
  const double pull = std::max(0.03 / std::sqrt(jobs.size()), 0.002);
  TimeConstants constants = prior;
  std::vector<double> networks(jobs.size());  // What the simulator adds to each outline.
  for (int round = 0;; ++round) {
    in_parallel(jobs.size(), 4, [&](std::size_t index) {
      const MeasuredJob& job = jobs[index];
      fit.rows[index] = {job.name, job.description.measured->count(), job.simulated(constants)};
      networks[index] = fit.rows[index].predicted - job.outline(constants);
    });
    if (!refits || round == kRounds) break;
    constants = fit_constants(kTimeConstants, prior, constants, pull, [&](const TimeConstants& tried) {
      std::vector<double> errors(jobs.size());
      for (std::size_t index = 0; index < jobs.size(); ++index) {
        errors[index] = jobs[index].weight *
                        robust_error(jobs[index].outline(tried) + networks[index], *fit.rows[index].measured);
      }
      return errors;
    });
  }
  fit.calibration.times = constants;
  return fit;
}

GpuFit fit_curve(const std::vector<LimitCurve>& curves, const Gpu& gpu, const ClockCurve& start,
                 bool refits) {
  constexpr double kPullOnTheCurve = 0.02;
  const auto for_each_inner = [&](const ClockCurve& tried, const auto& visit) {
    for (const LimitCurve& curve : curves) {
      for (const LimitPoint& point : std::span(curve.points).subspan(1, curve.points.size() - 2))
        visit(curve, point, between_limits(tried, curve.points.front(), curve.points.back(), point.limit));
    }
  };
  const auto errors = [&](const ClockCurve& tried) {
    std::vector<double> all;
    for_each_inner(tried, [&](const LimitCurve&, const LimitPoint& measured, const LimitPoint& predicted) {
      all.insert(all.end(), {robust_error(predicted.seconds, measured.seconds),
                             robust_error(predicted.watts, measured.watts)});
    });
    for (double& error : all) error /= std::sqrt(all.size());
    return all;
  };
  if (refits && errors(start).empty())
    throw InputError(
        "no workload was measured at three limits, so there is nothing to fit; --check only predicts");
  const ClockCurve fitted =
      refits ? fit_constants(kCurveConstants, start, start, kPullOnTheCurve, errors) : start;
  GpuFit fit{{.gpus = {gpu.name()}, .curve = fitted}};
  const auto name_of = [](const LimitCurve& curve, double limit) {
    return fmt::format("{} at {:g} W", curve.workload, limit);
  };
  for_each_inner(fitted,
                 [&](const LimitCurve& curve, const LimitPoint& measured, const LimitPoint& predicted) {
                   fit.rows.push_back({name_of(curve, measured.limit), measured.seconds, predicted.seconds,
                                       measured.watts, predicted.watts});
                 });
  for (const LimitCurve& curve : curves) {
    for (const double limit : curve.wanted) {
      const LimitPoint predicted = between_limits(fitted, curve.points.front(), curve.points.back(), limit);
      fit.rows.push_back({name_of(curve, limit), {}, predicted.seconds, {}, predicted.watts});
    }
  }
  return fit;
}

}  // namespace echelon::sim
