#include "sim/compare/learned_order.h"

#include <algorithm>
#include <list>
#include <utility>

#include "scheduler/learn/learner.h"
#include "sim/compare/history.h"
#include "sim/engine/recorder.h"
#include "sim/search/ceiling.h"
#include "sim/search/fixed_rules.h"

namespace echelon::sim {
namespace {

/// Iterations in which an outcome is in force: the first trial's or its repeat's, and the second trial's.
constexpr int kShortLearning = 2 * kFirstOutcome;
constexpr int kLongLearning = kSecondOutcome;
/// In iterations with no contention. It keeps deadlines above zero, as the cursor's offset does in the
/// plugin.
constexpr double kRoomForDeadlines = 1000;
constexpr std::size_t kMostTasksForTheLong = 20'000;
constexpr std::size_t kMostTasksForARepeat = 100'000;

/// A transfer as one of its ranks' learners sees it. Only a send has a rank that `receives`.
OperationSignature signature_of(const JobGraph& graph, TaskIndex index, bool receives) {
  const Task& task = graph[index];
  const int peer = task.is_send() ? task.ranks[receives ? 0 : 1] : -1;
  const Operation operation = receives ? Operation::receive : operation_of(task.transfer->kind);
  return OperationSignature::of(graph.communicator_of(index), operation, peer, task.transfer->size);
}

struct Rank {
  struct Call {
    TaskIndex task;
    bool receives;
    Learner::Observation seen;
  };

  Votes votes;
  Learner learner{votes};
  Cursor cursor{votes};
  std::vector<Call> calls;
  Seconds offset{0};  // From the job's iteration's start to its own.
};

class LearnerSimulation {
 public:
  LearnerSimulation(const Model& model, int job)
      : model_(model),
        index_(job),
        job_(model.jobs()[job]),

        ranks_(job_.graph().rank_count() / job_.graph().lanes()) {
    const JobGraph& graph = job_.graph();
    for (const TaskIndex index : graph.order()) {
      const Step& step = job_.steps[index];
      if (!step.is_transfer() || !model.traffic().patterns[step.pattern].leaves_hosts) continue;
      for (const int worker : workers_of(graph, index)) {
        const bool receives = step.receiver == static_cast<std::uint32_t>(worker);
        ranks_[worker].calls.push_back({index, receives, {signature_of(graph, index, receives)}});
      }
    }
  }

  JobOrder run() {
    if (!can_learn()) return JobOrder::fair(job_.timeline);
    const int iterations = job_.steps.size() <= kMostTasksForTheLong   ? kLongLearning
                           : job_.steps.size() <= kMostTasksForARepeat ? kShortLearning
                                                                       : kFirstOutcome + 1;
    for (int iteration = 0; iteration < iterations; ++iteration) play(advised(), iteration);
    return advised();
  }

 private:
  /// False if the iteration is too long for a learner to recognise, or if no order could shorten it.
  bool can_learn() const {
    const double times = job_.graph().left_out().times;
    for (const Rank& rank : ranks_) {
      const auto repeating = std::ranges::count_if(
          rank.calls, [&](const Rank::Call& call) { return job_.graph()[call.task].repeats; });
      if (static_cast<double>(rank.calls.size()) + times * static_cast<double>(repeating) >
          Learner::kLongestPeriod)
        return false;
    }
    const Hardware& hardware = model_.scenario().hardware;
    const Outcome alone = simulate(model_, {}, {{{index_, {}, 1}}, std::nullopt, hardware});
    return alone.transfers_met &&
           (hardware.jitter > 0 || alone.end > (1 + Evidence::kLeastGain) * shortest_iteration(model_, job_));
  }

  /// Ranks enqueue a whole iteration ahead. A collective moves at the pace of the rank that ranks it lowest.
  JobOrder advised() {
    std::vector<std::optional<Decision>> decisions(job_.steps.size());
    for (Rank& rank : ranks_) {
      for (auto& [task, receives, seen] : rank.calls) {
        OperationFacts facts = facts_of(job_.graph()[task]);
        const Cursor::Advice advice = rank.cursor.advise(seen.signature, facts.role);
        facts.allowed = seen.mode = advice.mode;
        if (receives || !job_.graph()[task].is_send()) receivers_iterations_[task] = advice.iteration;
        if (receives) continue;
        // The ranks' iterations begin at different times, and here their deadlines are on one clock.
        facts.learned_deadline = kRoomForDeadlines * job_.timeline.end + rank.offset + advice.due;
        const Decision own = decide({}, facts);
        const auto lowness = [](const Decision& one) {
          return std::pair(one.source == Source::off, one.priority.deadline);
        };
        if (!decisions[task] || lowness(own) > lowness(*decisions[task])) decisions[task] = own;
      }
    }
    return JobOrder::of(decisions);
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

  void play(JobOrder order, int iteration) {
    const auto& [deadlines, timings, length] = simulated(std::move(order), iteration);
    for (Rank& rank : ranks_) {
      rank.offset = Seconds{length};
      for (auto& [task, receives, seen] : rank.calls) {
        seen.timing = {receives ? Timing::kNever : now_ + timings[task].ready, now_ + timings[task].end};
        seen.peers_iteration = receives ? 0 : receivers_iterations_[task];
        rank.offset = std::min(rank.offset, Seconds{seen.timing.first() - now_});
        if (auto learned = rank.learner.observe(seen)) rank.cursor.adopt(std::move(*learned));
      }
    }
    now_ += length;
    spread_votes();
  }

  /// As credits would carry them, in one iteration.
  void spread_votes() {
    std::vector<std::uint32_t> words(job_.steps.size());
    for (const Rank& rank : ranks_) {
      for (const Rank::Call& call : rank.calls)
        words[call.task] = std::max(words[call.task], rank.votes.word());
    }
    for (Rank& rank : ranks_) {
      for (const Rank::Call& call : rank.calls) {
        if (!call.receives) rank.votes.hear(words[call.task]);
      }
    }
  }

  const Model& model_;
  int index_;
  const JobModel& job_;

  std::vector<Rank> ranks_;
  std::vector<std::uint8_t> receivers_iterations_ = std::vector<std::uint8_t>(job_.steps.size());
  std::list<Played> played_;  // The latest first.
  double now_ = 0;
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

Scheduling learned_order(const Model& model, int classes) {
  Scheduling scheduling{.classes = classes};
  for (int job = 0; job < std::ssize(model.jobs()); ++job)
    scheduling.orders.push_back(LearnerSimulation(model, job).run());
  if (model.jobs().size() > 1 || model.jobs()[0].graph().left_out().times > 0)
    drop_what_loses_in_the_real_run(model, scheduling);
  return scheduling;
}

}  // namespace echelon::sim
