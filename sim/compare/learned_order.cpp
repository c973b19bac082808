#include "sim/compare/learned_order.h"

#include <algorithm>
#include <list>
#include <utility>

#include "sim/engine/job_learners.h"
#include "sim/engine/recorder.h"
#include "sim/search/ceiling.h"
#include "sim/search/fixed_rules.h"

namespace echelon::sim {
namespace {

/// Iterations in which an outcome is in force: the first trial's or its repeat's, and the second trial's.
constexpr int kShortLearning = 2 * kFirstOutcome;
constexpr int kLongLearning = kSecondOutcome;
constexpr std::size_t kMostTasksForTheLong = 20'000;
constexpr std::size_t kMostTasksForARepeat = 100'000;

class LearnerSimulation {
 public:
  LearnerSimulation(const Model& model, int job, std::uint64_t most_work)
      : model_(model), index_(job), most_work_(most_work), job_(model.jobs()[job]), learners_(model, job) {}

  /// Empty if the job may gain from an order, but is too large to simulate.
  std::optional<JobOrder> run() {
    const std::optional<std::uint64_t> work = work_if_an_order_may_gain();
    if (!work) return JobOrder::fair(job_.timeline);
    if (*work > most_work_) return std::nullopt;
    const int iterations = job_.steps.size() <= kMostTasksForTheLong   ? kLongLearning
                           : job_.steps.size() <= kMostTasksForARepeat ? kShortLearning
                                                                       : kFirstOutcome + 1;
    for (int iteration = 0; iteration < iterations; ++iteration) {
      const Played& played = simulated(advised(), iteration);
      learners_.observe(played.timings, played.length);
    }
    return advised();
  }

 private:
  /// That of simulating one iteration. Empty if a learner cannot recognise one, or no order could shorten it.
  std::optional<std::uint64_t> work_if_an_order_may_gain() const {
    if (!learners_.can_recognise_an_iteration()) return std::nullopt;
    const Hardware& hardware = model_.scenario().hardware;
    const Outcome alone = simulate(model_, {}, {{{index_, {}, 1}}, std::nullopt, hardware});
    const bool may_gain =
        alone.transfers_met &&
        (hardware.jitter > 0 || alone.end > (1 + Evidence::kLeastGain) * shortest_iteration(model_, job_));
    return may_gain ? std::optional{alone.work} : std::nullopt;
  }

  JobOrder advised() {
    learners_.advise();
    return learners_.order();
  }

  /// Times count from the iteration's start.
  struct Played {
    std::vector<Seconds> deadlines;
    std::vector<Timing> timings;
    double length;
  };

  /// Most iterations repeat the order of a recent one, and without jitter they repeat its times too.
  const Played& simulated(JobOrder order, int iteration) {
    constexpr std::size_t kRemembered = 4;
    Played played;
    for (const Service& service : order.services) played.deadlines.push_back(service.deadline);
    const auto known = std::ranges::find(played_, played.deadlines, &Played::deadlines);
    if (known != played_.end() && model_.scenario().hardware.jitter == 0) {
      played_.splice(played_.begin(), played_, known);
      return played_.front();
    }
    Scheduling scheduling{.classes = 1, .orders = std::vector<JobOrder>(model_.jobs().size())};
    scheduling.orders[index_] = std::move(order);
    Recorder recorder{.most_spans = SIZE_MAX};
    Trial trial{{{index_, {}, 1}}, std::nullopt, model_.scenario().hardware, true, {}, &recorder};
    trial.hardware.seed = ~trial.hardware.seed - iteration;  // Not those that it is judged on.
    const JobOutcome outcome = simulate(model_, scheduling, trial).jobs[0];
    played.length = (outcome.in_iterations - outcome.left_out).count();
    played.timings.resize(job_.steps.size());
    for (const TaskSpan& span : recorder.spans) played.timings[span.task] = {span.start, span.end};
    if (played_.size() == kRemembered) played_.pop_back();
    return played_.emplace_front(std::move(played));
  }

  const Model& model_;
  int index_;
  std::uint64_t most_work_;
  const JobModel& job_;

  JobLearners learners_;
  std::list<Played> played_;  // The latest first.
};

/// The plugin's trials run beside the other jobs and on whole iterations, where an order that helped may not.
void drop_what_loses_in_the_real_run(const Model& model, Scheduling& scheduling) {
  if (std::ranges::none_of(scheduling.orders, &JobOrder::orders_anything)) return;
  const Trial trial = Trial::of(model);
  const Outcome fair = simulate(model, {}, trial);

  for (bool has_changed = true; std::exchange(has_changed, false);) {
    const Outcome outcome = simulate(model, scheduling, trial);
    for (std::size_t job = 0; job < scheduling.orders.size(); ++job) {
      if (!scheduling.orders[job].orders_anything() ||
          gain_of(outcome.jobs[job], fair.jobs[job]) > 1 + Evidence::kLeastGain)
        continue;
      scheduling.orders[job] = JobOrder::fair(model.jobs()[job].timeline);
      has_changed = true;
    }
  }
}

}  // namespace

Scheduling learned_order(const Model& model, int classes, std::uint64_t most_work) {
  Scheduling scheduling{.classes = classes};
  for (int job = 0; job < std::ssize(model.jobs()); ++job) {
    std::optional<JobOrder> order = LearnerSimulation(model, job, most_work).run();
    if (!order) scheduling.lacks_a_learned_order = true;
    scheduling.orders.push_back(order ? std::move(*order) : JobOrder::fair(model.jobs()[job].timeline));
  }
  if (model.jobs().size() > 1 || model.jobs()[0].graph().left_out().times > 0)
    drop_what_loses_in_the_real_run(model, scheduling);
  return scheduling;
}

}  // namespace echelon::sim
