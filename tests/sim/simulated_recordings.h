#pragma once

#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "base/hash.h"
#include "scheduler/learn/recording.h"
#include "sim/engine/engine.h"

namespace echelon::testing {

/// What the plugin would record of a scenario's one job, which has no tensor parallelism. Each rank's clock
/// has its own origin and speed.
class SimulatedRecordings {
 public:
  explicit SimulatedRecordings(const Scenario& scenario)
      : graph_(scenario.jobs.at(0).graph), ranks_(graph_.rank_count()) {
    const sim::Model model(scenario);
    sim::Recorder recorder{.most_spans = SIZE_MAX};
    sim::Trial trial = sim::Trial::of(model);
    trial.detailed = true;
    trial.recorder = &recorder;
    sim::simulate(model, {}, trial);
    std::vector<std::vector<Timing>> iterations(recorder.spans.back().iteration + 1,
                                                std::vector<Timing>(graph_.tasks().size()));
    for (const sim::TaskSpan& span : recorder.spans)
      iterations[span.iteration][span.task] = {span.start, span.end};
    for (const std::vector<Timing>& timings : iterations) add_an_iteration(timings);
  }

  void write(const std::filesystem::path& folder) const {
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      std::string content;
      encode(Recording::Process{rank, fmt::format("h{}", rank)}, content);
      for (const auto& [id, communicator] : ranks_[rank].communicators) encode(communicator, content);
      for (const Recording::Call& call : ranks_[rank].calls) encode(call, content);
      std::ofstream(folder / fmt::format("rank{}.echelon", rank)) << content;
    }
  }

 private:
  struct Rank {
    std::map<std::size_t, Recording::Communicator> communicators;
    std::vector<Recording::Call> calls;
  };

  void add_an_iteration(const std::vector<Timing>& timings) {
    const double began = start_of(timings);
    for (const TaskIndex index : graph_.order()) {
      const Task& task = graph_[index];
      if (!task.transfer) continue;
      // A rank's part is ready when its own work is done, though the transfer waits for all of them.
      std::map<int, double> arrivals;
      for (const TaskIndex dependency : graph_.dependencies(index)) {
        for (const int rank : graph_[dependency].ranks)
          arrivals[rank] = std::max(arrivals[rank], timings[dependency].end);
      }
      for (const int rank : task.ranks)
        add_a_call(index, rank, {std::max(arrivals[rank], began), timings[index].end});
    }
  }

  void add_a_call(TaskIndex index, int rank, Timing timing) {
    const Task& task = graph_[index];
    const std::size_t which = graph_.communicator_of(index);
    const std::vector<int>& members = graph_.communicators()[which].ranks;
    const auto place_of = [&](int one) {
      return static_cast<int>(std::ranges::find(members, one) - members.begin());
    };
    auto& communicators = ranks_[rank].communicators;
    if (!communicators.contains(which)) {
      const auto id = static_cast<CommunicatorId>(communicators.size() + 1);
      communicators[which] = {id, mix(1, which), place_of(rank), static_cast<int>(members.size())};
    }
    const bool receives = task.is_send() && task.ranks[1] == rank;
    const auto own_clock = [&](double time) {
      return 100 * uniform_from(mix(2, rank)) + time * (1 + 1e-4 * uniform_from(mix(3, rank)));
    };
    ranks_[rank].calls.push_back(
        {.communicator = communicators[which].id,
         .operation = receives ? Operation::receive : operation_of(task.transfer->kind),
         .size = task.transfer->size,
         .peer = task.is_send() ? place_of(task.ranks[receives ? 0 : 1]) : -1,
         .timing = {receives ? Timing::kNever : own_clock(timing.ready), own_clock(timing.end)}});
  }

  JobGraph graph_;
  std::vector<Rank> ranks_;
};

}  // namespace echelon::testing
