#include "sim/engine/job_learners.h"

#include <algorithm>

namespace echelon::sim {
namespace {

/// A transfer as one of its ranks' learners sees it. Only a send has a rank that `receives`.
OperationSignature signature_of(const JobGraph& graph, TaskIndex index, bool receives) {
  const Task& task = graph[index];
  const int peer = task.is_send() ? task.ranks[receives ? 0 : 1] : -1;
  const Operation operation = receives ? Operation::receive : operation_of(task.transfer->kind);
  return OperationSignature::of(graph.communicator_of(index), operation, peer, task.transfer->size);
}

}  // namespace

JobLearners::JobLearners(const Model& model, int job)
    : job_(model.jobs()[job]),
      ranks_(job_.graph().rank_count() / job_.graph().lanes()),
      receivers_iterations_(job_.steps.size()) {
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

bool JobLearners::can_recognise_an_iteration() const {
  const double times = job_.graph().left_out().times;
  return std::ranges::all_of(ranks_, [&](const Rank& rank) {
    const auto repeating =
        std::ranges::count_if(rank.calls, [&](const Call& call) { return job_.graph()[call.task].repeats; });
    return static_cast<double>(rank.calls.size()) + times * static_cast<double>(repeating) <=
           Learner::kLongestPeriod;
  });
}

void JobLearners::advise() {
  for (Rank& rank : ranks_) {
    for (auto& [task, receives, seen, advice] : rank.calls) {
      advice = rank.cursor.advise(seen.signature, facts_of(job_.graph()[task]).role);
      seen.handling = advice;
      if (receives || !job_.graph()[task].is_send()) receivers_iterations_[task] = advice.iteration;
    }
  }
}

Decision JobLearners::decision_on(const Call& call, Seconds offset, std::uint32_t scope) const {
  OperationFacts facts = facts_of(job_.graph()[call.task]);
  facts.allowed = call.advice.mode;
  facts.learned_deadline = offset + call.advice.due;
  return decide({.scope = scope}, facts);
}

JobOrder JobLearners::order() const {
  // In iterations with no contention. It keeps deadlines above zero, as the cursor's offset does in the
  // plugin.
  constexpr double kRoomForDeadlines = 1000;
  const auto lowness = [](const Decision& one) {
    return std::pair(one.source == Source::off, one.priority.deadline);
  };
  std::vector<std::optional<Decision>> decisions(job_.steps.size());
  for (const Rank& rank : ranks_) {
    for (const Call& call : rank.calls) {
      if (call.receives) continue;
      // The ranks' iterations begin at different times, and here their deadlines are on one clock.
      const Decision own = decision_on(call, kRoomForDeadlines * job_.timeline.end + rank.offset, 0);
      std::optional<Decision>& lowest = decisions[call.task];
      if (!lowest || lowness(own) > lowness(*lowest)) lowest = own;
    }
  }
  return JobOrder::of(decisions);
}

Decision JobLearners::decision_at(TaskIndex task, GpuIndex gpu) const {
  const int lanes = job_.graph().lanes();
  for (const int rank : job_.graph()[task].ranks) {
    const int worker = rank / lanes;
    if (std::ranges::count(std::span(job_.job->placement).subspan(std::size_t{1} * worker * lanes, lanes),
                           gpu) == 0)
      continue;
    const Call& call = *std::ranges::find(ranks_[worker].calls, task, &Call::task);
    return decision_on(call, call.advice.offset, gpu);
  }
  return {};
}

void JobLearners::observe(const std::vector<Timing>& timings, double length) {
  for (Rank& rank : ranks_) {
    rank.offset = Seconds{length};
    for (auto& [task, receives, seen, advice] : rank.calls) {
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
void JobLearners::spread_votes() {
  for (const Rank& rank : ranks_) ranks_[0].votes.hear_of_paths(rank.votes.word());
  for (Rank& rank : ranks_) rank.votes.hear_of_paths(ranks_[0].votes.word());
  std::vector<std::uint32_t> words(job_.steps.size());
  for (const Rank& rank : ranks_) {
    for (const Call& call : rank.calls) words[call.task] = std::max(words[call.task], rank.votes.word());
  }
  for (Rank& rank : ranks_) {
    for (const Call& call : rank.calls) {
      if (!call.receives) rank.votes.hear(words[call.task]);
    }
  }
}

}  // namespace echelon::sim
