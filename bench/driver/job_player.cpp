#include "bench/driver/job_player.h"

#include <algorithm>
#include <thread>

#include "base/clock.h"
#include "base/text.h"

namespace echelon::driver {

Call call_for(const Task& task, const std::vector<int>& members, int rank) {
  const auto local = [&](int global) {
    return static_cast<int>(std::find(members.begin(), members.end(), global) - members.begin());
  };
  Call call{task.transfer->kind, task.transfer->size.count / sizeof(float)};
  if (task.is_send()) {
    if (task.ranks[0] == rank) call.send_to = local(task.ranks[1]);
    if (task.ranks[1] == rank) call.receive_from = local(task.ranks[0]);
  } else if (is_rooted(call.kind)) {
    call.root = local(task.ranks[0]);
  } else if (is_sharded(call.kind)) {
    call.count -= call.count % members.size();
  }
  return call;
}

JobPlayer::JobPlayer(const PluginLibrary& library, Bootstrap& bootstrap, const JobGraph& graph)
    : bootstrap_(bootstrap), graph_(graph), ends_(graph.tasks().size()) {
  for (const echelon::Communicator& communicator : graph.communicators()) {
    Communicator::Shape shape{communicator.ranks, {}, Elements::named("float", "sum")};
    for (const TaskIndex task : communicator.tasks) {
      if (const TransferKind kind = graph[task].transfer->kind; is_rooted(kind))
        throw std::runtime_error(quote(graph[task].id) + " is a " + name_of(kind) +
                                 ", which can only be simulated");
      if (takes_part(task)) shape.calls.push_back(call_of(task));
    }
    communicators_.push_back(Communicator::create(library, bootstrap, shape));
  }
}

bool JobPlayer::takes_part(TaskIndex task) const {
  const std::vector<int>& ranks = graph_[task].ranks;
  return std::find(ranks.begin(), ranks.end(), bootstrap_.rank()) != ranks.end();
}

Call JobPlayer::call_of(TaskIndex task) const {
  return call_for(graph_[task], graph_.communicators()[graph_.communicator_of(task)].ranks,
                  bootstrap_.rank());
}

void JobPlayer::start(TaskIndex task, bool check) {
  ends_[task] = now() + to_nanoseconds(graph_[task].compute);
  if (!graph_[task].transfer) return;
  Communicator& communicator = *communicators_[graph_.communicator_of(task)];
  if (check) communicator.workspace().fill(call_of(task), task);
  communicator.start(call_of(task));
}

bool JobPlayer::finished(TaskIndex task, bool check) {
  if (!graph_[task].transfer) return now() >= ends_[task];
  Communicator& communicator = *communicators_[graph_.communicator_of(task)];
  if (!communicator.progress()) return false;
  if (check && communicator.workspace().count_wrong(call_of(task), task) > 0) {
    throw std::runtime_error("transfer " + quote(graph_[task].id) + " delivered wrong data");
  }
  return true;
}

Seconds JobPlayer::play_iteration(bool check) {
  std::vector<State> states(graph_.tasks().size(), State::done);
  std::vector<TaskIndex> left;
  for (const TaskIndex task : graph_.order()) {
    if (!takes_part(task)) continue;
    states[task] = State::waiting;
    left.push_back(task);
    if (graph_[task].transfer) communicators_[graph_.communicator_of(task)]->enqueue(call_of(task));
  }
  std::vector<bool> busy(communicators_.size());
  const auto may_start = [&](TaskIndex task) {
    const std::vector<TaskIndex>& after = graph_[task].after;
    return std::all_of(after.begin(), after.end(),
                       [&](TaskIndex other) { return states[other] == State::done; });
  };

  bootstrap_.barrier();
  const Nanoseconds began = now();
  while (!left.empty()) {
    std::fill(busy.begin(), busy.end(), false);
    for (const TaskIndex task : left) {
      const bool is_transfer = graph_[task].transfer.has_value();
      if (is_transfer && busy[graph_.communicator_of(task)]) continue;
      if (states[task] == State::waiting && may_start(task)) {
        start(task, check);
        states[task] = State::running;
      }
      if (states[task] == State::running && finished(task, check)) states[task] = State::done;
      if (is_transfer && states[task] != State::done) busy[graph_.communicator_of(task)] = true;
    }
    std::erase_if(left, [&](TaskIndex task) { return states[task] == State::done; });
    // Ranks may outnumber cores, and a paced link is slow enough to be polled now and then.
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  Seconds slowest{0};
  for (const auto& time : bootstrap_.all_gather<Seconds>({now() - began}))
    slowest = std::max(slowest, time.at(0));
  return slowest;
}

}  // namespace echelon::driver
