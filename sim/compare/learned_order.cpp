#include "sim/compare/learned_order.h"

#include <algorithm>
#include <utility>

#include "scheduler/learn/learner.h"
#include "sim/compare/history.h"
#include "sim/engine/recorder.h"
#include "sim/search/fixed_rules.h"

namespace echelon::sim {
namespace {

/// Laps in which an outcome is in force: the first trial's or its repeat's, and the second trial's.
constexpr int kShortSchooling = 2 * kFirstOutcome;
constexpr int kLongSchooling = kSecondOutcome;
constexpr std::size_t kMostTasksForTheLong = 20'000;

struct Rank {
  struct Call {
    TaskIndex task;
    bool receives;
    Learner::Observation seen;
  };

  Ballot ballot;
  Learner learner{ballot};
  Follower follower{ballot};
  std::vector<Call> calls;
  Seconds offset{0};  // Of its laps' starts, from the iterations'.
};

class School {
 public:
  School(const Model& model, int job)
      : model_(model),
        index_(job),
        job_(model.jobs()[job]),
        by_roles_(fixed_rule(Policy::static_classes, model, 1)),
        ranks_(job_.graph().rank_count() / job_.graph().lanes()) {
    const JobGraph& graph = job_.graph();
    for (const TaskIndex index : graph.order()) {
      const Step& step = job_.steps[index];
      if (!step.is_transfer() || !model.traffic().patterns[step.pattern].leaves_hosts) continue;
      for (const int worker : workers_of(graph, index)) {
        const bool receives = step.receiver == static_cast<std::uint32_t>(worker);
        ranks_[worker].calls.push_back({index, receives, {sighting_of(graph, index, receives)}});
      }
    }
  }

  JobOrder run() {
    const int laps = job_.steps.size() <= kMostTasksForTheLong ? kLongSchooling : kShortSchooling;
    for (int lap = 0; lap < laps; ++lap) play(advised(), lap);
    return advised();
  }

 private:
  /// Ranks enqueue a whole iteration ahead. A collective moves at the pace of the rank that ranks it lowest.
  JobOrder advised() {
    const JobOrder& roles = by_roles_.orders[index_];
    JobOrder order = roles;
    std::vector<Mode> modes(job_.steps.size(), Mode::learned);
    std::vector<Seconds> deadlines(job_.steps.size(), Seconds::min());
    for (Rank& rank : ranks_) {
      for (auto& [task, receives, seen] : rank.calls) {
        const Transfer& transfer = *job_.graph()[task].transfer;
        const Follower::Advice advice =
            rank.follower.advise(seen.sighting, infer_role(operation_of(transfer.kind), transfer.size));
        seen.mode = advice.mode;
        if (receives || !job_.graph()[task].is_send()) receivers_laps_[task] = advice.lap;
        if (receives) continue;
        modes[task] = std::max(modes[task], advice.mode);
        deadlines[task] = std::max(deadlines[task], rank.offset + advice.due);
      }
    }
    for (TaskIndex task = 0; task < modes.size(); ++task) {
      if (modes[task] == Mode::fair) order.services[task] = {};
      if (modes[task] == Mode::learned && deadlines[task] > Seconds::min())
        order.services[task].deadline = deadlines[task];
    }
    return order;
  }

  void play(JobOrder order, int lap) {
    Regime regime = by_roles_;
    regime.orders[index_] = std::move(order);
    Recorder recorder{.most_spans = SIZE_MAX};
    Trial trial{{{index_, {}, 1}}, std::nullopt, model_.scenario().hardware, true, {}, &recorder};
    trial.hardware.seed = ~trial.hardware.seed - lap;  // Not those that it is judged on.
    const double length = simulate(model_, regime, trial).end.count();
    std::vector<Timing> timings(job_.steps.size());
    for (const TaskSpan& span : recorder.spans) timings[span.task] = {now_ + span.start, now_ + span.end};
    for (Rank& rank : ranks_) {
      rank.offset = Seconds{length};
      for (auto& [task, receives, seen] : rank.calls) {
        seen.timing = {receives ? Timing::kNever : timings[task].ready, timings[task].end};
        seen.peers_lap = receives ? 0 : receivers_laps_[task];
        rank.offset = std::min(rank.offset, Seconds{seen.timing.first() - now_});
        if (auto learned = rank.learner.observe(seen)) rank.follower.adopt(std::move(*learned));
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
        words[call.task] = std::max(words[call.task], rank.ballot.word());
    }
    for (Rank& rank : ranks_) {
      for (const Rank::Call& call : rank.calls) {
        if (!call.receives) rank.ballot.hear(words[call.task]);
      }
    }
  }

  const Model& model_;
  int index_;
  const JobModel& job_;
  Regime by_roles_;
  std::vector<Rank> ranks_;
  std::vector<std::uint8_t> receivers_laps_ = std::vector<std::uint8_t>(job_.steps.size());
  double now_ = 0;
};

/// The plugin's trials run beside the other jobs, where an order that helped a job alone may not.
void drop_what_loses_in_company(const Model& model, Regime& regime) {
  const Trial trial = Trial::of(model);
  const Outcome fair = simulate(model, {}, trial);
  std::vector<bool> is_dropped(regime.orders.size());
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    const Outcome outcome = simulate(model, regime, trial);
    for (std::size_t job = 0; job < regime.orders.size(); ++job) {
      if (is_dropped[job] || gain_of(outcome.jobs[job], fair.jobs[job]) > 1 + Evidence::kLeastGain) continue;
      regime.orders[job] = JobOrder::fair(model.jobs()[job].timeline);
      is_dropped[job] = has_changed = true;
    }
  }
}

}  // namespace

Sighting sighting_of(const JobGraph& graph, TaskIndex index, bool receives) {
  const Task& task = graph[index];
  const int peer = task.is_send() ? task.ranks[receives ? 0 : 1] : -1;
  const Operation operation = receives ? Operation::receive : operation_of(task.transfer->kind);
  return Sighting::of(graph.communicator_of(index), operation, peer, task.transfer->size);
}

Regime learned_order(const Model& model, int classes) {
  Regime regime{.classes = classes};
  for (int job = 0; job < std::ssize(model.jobs()); ++job) regime.orders.push_back(School(model, job).run());
  if (model.jobs().size() > 1) drop_what_loses_in_company(model, regime);
  return regime;
}

}  // namespace echelon::sim
