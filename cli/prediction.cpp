#include "cli/prediction.h"

#include <algorithm>

#include "base/text.h"
#include "cli/progress_bar.h"
#include "cli/scenario_input.h"
#include "sim/advice/advice.h"
#include "sim/report/exports.h"
#include "sim/report/stream_report.h"

namespace echelon::cli {
namespace {

sim::ComparisonOptions comparison_options(const SimOptions& options, bool is_a_stream) {
  sim::ComparisonOptions wanted{{Policy::fair, is_a_stream ? Policy::learned : Policy::echelon},
                                search_options(options.scenario),
                                options.trials,
                                options.steer};
  if (!options.policies.empty()) wanted.policies = policies_in(options.policies);
  if (options.paths != "auto") wanted.paths = std::stoul(options.paths);
  wanted.in_packets = options.network == "packet";
  wanted.warm_up = options.warm_up;
  if (wanted.in_packets && options.enforce == "ideal")
    throw InputError("--enforce ideal is for --network flow");
  if (!wanted.in_packets && options.warm_up) throw InputError("--warm-up is for --network packet");
  if (options.enforce == "ideal") wanted.search.classes.reset();
  wanted.predicts_the_default =
      !options.no_advice && wanted.search.classes && std::ranges::count(wanted.policies, Policy::echelon) > 0;
  return wanted;
}

bool is_too_long_to_simulate_in_whole(const Scenario& scenario) {
  constexpr Seconds kLongestHorizon{1e6};
  const bool is_bounded = scenario.horizon || std::ranges::any_of(scenario.jobs, [](const Job& job) {
                            return job.iterations > 1;
                          });
  return scenario.horizon > kLongestHorizon || (is_bounded && sim::Trial::is_too_long(sim::Model(scenario)));
}

}  // namespace

std::vector<Policy> policies_in(const std::vector<std::string>& lists) {
  std::vector<Policy> policies;
  for (const std::string& name : split(join(lists), ',')) {
    const bool is_all = lowercase(name) == "all";
    for (const std::string& one : is_all ? policy_names() : std::vector{name}) {
      const Policy policy = parse_policy(one);
      if (is_all && policy >= Policy::learned) continue;  // Those are asked for by name.
      if (std::find(policies.begin(), policies.end(), policy) == policies.end()) policies.push_back(policy);
    }
  }
  if (policies.empty()) throw InputError("--policy needs some of " + join(policy_names()));
  return policies;
}

Prediction::Prediction(Workload workload, const SimOptions& options)
    : workload_(std::move(workload)),
      view_{options.all_rows, options.timing, workload_.trace ? &*workload_.trace : nullptr, &energy_} {
  Scenario& scenario = workload_.scenario;
  if (options.network != "packet") apply_lasting_faults(scenario.topology);
  if (scenario.stream.empty() && is_too_long_to_simulate_in_whole(scenario)) sim::make_a_stream(scenario);
  sim::ComparisonOptions wanted = comparison_options(options, !scenario.stream.empty());
  ProgressBar bar;
  wanted.on_progress = [&](const std::string& stage, double share) { bar.show(stage, share); };
  if (!scenario.stream.empty()) {
    if (!options.csv.empty() || !options.perfetto.empty() || options.trials > 0 || options.steer ||
        wanted.in_packets)
      throw InputError({options.scenario.file},
                       "is a stream of jobs, which goes with none of --csv, --perfetto, --trials, --steer "
                       "and --network packet");
    result_ = sim::json_of(scenario, sim::run_stream(scenario, wanted), wanted);
    return;
  }
  const sim::Draws draws = sim::draws_of(scenario, workload_.power);
  wanted.draws = &draws;
  if (workload_.trace && workload_.trace->format == TraceFormat::coflow) wanted.predicts_the_default = false;
  auto& comparison = result_.emplace<sim::Comparison>(sim::compare_policies(scenario, wanted));
  if (comparison.deployment && !wanted.in_packets) comparison.advice = sim::advise(comparison, wanted);
}

sim::Json Prediction::json() const {
  return comparison() != nullptr ? sim::json_of(*comparison(), view_) : std::get<sim::Json>(result_);
}

std::string Prediction::text() const {
  return comparison() != nullptr ? sim::describe_comparison(*comparison(), view_)
                                 : sim::describe_stream(json(), view_.all_rows);
}

std::string Prediction::html(const std::string& title) const {
  return comparison() != nullptr ? sim::comparison_as_html(*comparison(), view_, title)
                                 : sim::stream_as_html(json(), title);
}

}  // namespace echelon::cli
