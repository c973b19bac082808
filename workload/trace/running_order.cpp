#include "workload/trace/running_order.h"

#include <algorithm>
#include <numeric>

#include "workload/trace/least_first.h"

namespace echelon {
namespace {

constexpr BitRate kNominalRate{200e9};

class DryRun {
 public:
  DryRun(std::vector<Task>& tasks, int ranks, bool one_at_a_time)
      : tasks_(tasks),
        gpus_(one_at_a_time ? ranks : 0),
        waits_(tasks.size()),
        first_dependent_(tasks.size() + 1),
        places_(tasks.size(), kNoTask) {
    for (const Task& task : tasks) {
      for (const TaskIndex dependency : task.after) ++first_dependent_[dependency];
    }
    std::partial_sum(first_dependent_.begin(), first_dependent_.end(), first_dependent_.begin());
    dependents_.resize(first_dependent_.back());
    for (auto index = static_cast<TaskIndex>(tasks.size()); index-- > 0;) {
      waits_[index] = tasks[index].after.size();
      for (const TaskIndex dependency : tasks[index].after)
        dependents_[--first_dependent_[dependency]] = index;
    }
  }

  std::vector<TaskIndex> run() && {
    for (TaskIndex index = 0; index < tasks_.size(); ++index) {
      if (waits_[index] == 0) on_ready(index);
    }
    for (use_free_gpus(); !running_.empty(); use_free_gpus()) {
      now_ = running_.top().first;
      while (!running_.empty() && running_.top().first == now_) {
        const TaskIndex ended = running_.top().second;
        running_.pop();
        on_end(ended);
      }
    }
    for (TaskIndex& place : places_) {
      if (place == kNoTask) place = started_++;
    }
    return std::move(places_);
  }

 private:
  struct Gpu {
    LeastFirst<TaskIndex> ready;
    TaskIndex latest = kNoTask;
    bool busy = false;
  };

  bool needs_gpu(const Task& task) const { return !gpus_.empty() && !task.transfer && !task.idle; }

  void start(TaskIndex index) {
    const Task& task = tasks_[index];
    places_[index] = started_++;
    running_.emplace(now_ + (task.transfer ? task.transfer->size / kNominalRate : task.compute), index);
  }

  void on_ready(TaskIndex index) {
    if (!needs_gpu(tasks_[index])) return start(index);
    gpus_[tasks_[index].ranks[0]].ready.push(index);
    changed_.push_back(tasks_[index].ranks[0]);
  }

  void on_end(TaskIndex index) {
    if (needs_gpu(tasks_[index])) {
      gpus_[tasks_[index].ranks[0]].busy = false;
      changed_.push_back(tasks_[index].ranks[0]);
    }
    for (std::size_t at = first_dependent_[index]; at < first_dependent_[index + 1]; ++at) {
      if (--waits_[dependents_[at]] == 0) on_ready(dependents_[at]);
    }
  }

  void use_free_gpus() {
    for (const int rank : changed_) {
      Gpu& gpu = gpus_[rank];
      if (gpu.busy || gpu.ready.empty()) continue;
      const TaskIndex next = gpu.ready.top();
      gpu.ready.pop();
      std::vector<TaskIndex>& after = tasks_[next].after;
      if (gpu.latest != kNoTask && std::find(after.begin(), after.end(), gpu.latest) == after.end())
        after.push_back(gpu.latest);
      gpu.latest = next;
      gpu.busy = true;
      start(next);
    }
    changed_.clear();
  }

  std::vector<Task>& tasks_;
  std::vector<Gpu> gpus_;
  std::vector<std::uint32_t> waits_;
  std::vector<std::size_t> first_dependent_;
  std::vector<TaskIndex> dependents_;
  std::vector<TaskIndex> places_;
  std::vector<int> changed_;
  LeastFirst<std::pair<Seconds, TaskIndex>> running_;
  Seconds now_{0};
  TaskIndex started_ = 0;
};

}  // namespace

void put_in_running_order(std::vector<Task>& tasks, std::size_t count, int ranks, bool one_at_a_time) {
  const std::vector<TaskIndex> turns = DryRun(tasks, ranks, one_at_a_time).run();
  std::vector<TaskIndex> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](TaskIndex a, TaskIndex b) { return turns[a] < turns[b]; });
  std::vector<TaskIndex> places(count);
  std::vector<Task> sorted;
  sorted.reserve(count);
  for (const TaskIndex index : order) {
    places[index] = sorted.size();
    sorted.push_back(std::move(tasks[index]));
  }
  std::move(sorted.begin(), sorted.end(), tasks.begin());
  for (Task& task : tasks) {
    for (TaskIndex& dependency : task.after) {
      if (dependency < count) dependency = places[dependency];
    }
  }
}

}  // namespace echelon
