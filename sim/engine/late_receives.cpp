#include "sim/engine/late_receives.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/input_error.h"
#include "base/text.h"

namespace echelon::sim {

LateReceives::LateReceives(const JobModel& job, Bytes window)
    : job_(job), window_(static_cast<double>(window.count)) {
  const JobGraph& graph = job.graph();
  const auto is_step_of = [&](TaskIndex index, int rank) {
    const Task& task = graph[index];
    return task.ranks[0] == rank && task.is_one_ranks_step();
  };
  for (const TaskIndex consumer : graph.order()) {
    for (const TaskIndex send : graph[consumer].after) {
      if (!graph[send].is_send() || !is_step_of(consumer, graph[send].ranks[1])) continue;
      const auto [entry, is_first] = sends_.try_emplace(send);
      if (!is_first) continue;
      for (const TaskIndex step : graph[consumer].after) {
        if (!is_step_of(step, graph[send].ranks[1])) continue;
        entry->second.posted_after.push_back(step);
        posts_[step].push_back(send);
      }
    }
  }
  on_iteration_end();
}

void LateReceives::on_iteration_end() {
  for (auto& [task, send] : sends_) send.waits = send.posted_after.size();
}

double LateReceives::first_part(TaskIndex transfer) {
  const double size = job_.steps[transfer].amount;
  const auto found = sends_.find(transfer);
  if (found == sends_.end() || found->second.waits == 0 || size <= window_) return size;
  found->second.held_back = size - window_;
  return window_;
}

std::optional<double> LateReceives::next_part(TaskIndex transfer) {
  const auto found = sends_.find(transfer);
  if (found == sends_.end()) return 0;
  Send& send = found->second;
  send.stalled = send.held_back > 0 && send.waits > 0;
  if (send.stalled) return std::nullopt;
  return std::exchange(send.held_back, 0);
}

std::vector<TaskIndex> LateReceives::on_finish(TaskIndex task) {
  std::vector<TaskIndex> released;
  const auto found = posts_.find(task);
  if (found == posts_.end()) return released;
  for (const TaskIndex send : found->second) {
    if (--sends_.at(send).waits == 0 && sends_.at(send).stalled) released.push_back(send);
  }
  return released;
}

void LateReceives::fail(const std::function<bool(TaskIndex)>& unfinished) const {
  constexpr std::size_t kMostNamed = 12;
  const JobGraph& graph = job_.graph();
  const auto stalled = [&](TaskIndex task) { return sends_.contains(task) && sends_.at(task).stalled; };
  const TaskIndex first = *std::find_if(graph.order().begin(), graph.order().end(), stalled);
  std::vector<TaskIndex> chain{first};
  std::string story = "send " + quote(graph[first].id);
  while (chain.size() <= kMostNamed && std::count(chain.begin(), chain.end(), chain.back()) == 1) {
    const TaskIndex task = chain.back();
    const auto awaited =
        stalled(task) ? std::span<const TaskIndex>(sends_.at(task).posted_after) : graph.dependencies(task);
    chain.push_back(*std::find_if(awaited.begin(), awaited.end(), unfinished));
    story += fmt::format("{} {} {}", chain.size() > 2 ? ", which" : "",
                         stalled(task) ? "has no receive until the end of" : "waits for",
                         quote(graph[chain.back()].id));
  }
  throw InputError({graph.file(), graph[first].line},
                   fmt::format("job {} can never finish: {}; reorder them, or raise the window above {}",
                               quote(job_.job->name), story, to_string(graph[first].transfer->size)));
}

}  // namespace echelon::sim
