#include "workload/job/stage_writer.h"

#include <fmt/core.h>

#include <utility>

namespace echelon {

StageWriter::StageWriter(const Training& job, int stage, std::vector<Task>& tasks)
    : job_(job), stage_(stage), tasks_(tasks), frontier_(job.replicas) {}

TaskIndex StageWriter::add(Task task) {
  task.repeats = repeats_;
  tasks_.push_back(std::move(task));
  return static_cast<TaskIndex>(tasks_.size() - 1);
}

void StageWriter::wait_for(const Row& row) {
  for (std::size_t replica = 0; replica < row.size(); ++replica) frontier_[replica].push_back(row[replica]);
}

void StageWriter::wait_for(const Frontier& tasks) {
  for (int replica = 0; replica < job_.replicas; ++replica)
    frontier_[replica].insert(frontier_[replica].end(), tasks[replica].begin(), tasks[replica].end());
}

void StageWriter::switch_to(Frontier& other) {
  frontier_.swap(other);
  has_switched_ = true;
}

void StageWriter::compute(const std::string& name, Seconds time) {
  if (std::exchange(has_switched_, false)) wait_for(last_computation_);
  last_computation_.resize(job_.replicas);
  for (int replica = 0; replica < job_.replicas; ++replica) {
    const int rank = job_.rank_of(stage_, replica);
    last_computation_[replica] =
        add({name + "@" + std::to_string(rank), {rank}, time, std::nullopt, frontier_[replica]});
    frontier_[replica] = {last_computation_[replica]};
  }
}

void StageWriter::compute_between(const std::string& name, Seconds time, const Exchange& before,
                                  const Exchange& after, bool overlaps) {
  const auto start = [&](const Exchange& one) {
    return one.transfer ? collective(one.name, *one.transfer, one.groups, frontier_) : Row();
  };
  const auto step = [&](const Row& row) {
    for (std::size_t replica = 0; replica < row.size(); ++replica) frontier_[replica] = {row[replica]};
  };
  const Row first = start(before);
  if (!overlaps) {
    step(first);
    compute(name, time);
    return step(start(after));
  }
  const Row second = start(after);
  compute(name, time);
  wait_for(second.empty() ? first : second);
}

void StageWriter::allreduce_with(StageWriter& other, const std::string& name, Bytes size) {
  for (int replica = 0; replica < job_.replicas; ++replica) {
    const int rank = job_.rank_of(stage_, replica);
    Task task{.id = fmt::format("reduce-{}@{}", name, rank),
              .ranks = {rank, job_.rank_of(other.stage_, replica)},
              .transfer = Transfer{TransferKind::allreduce, size, name + std::to_string(rank)},
              .after = frontier_[replica]};
    task.after.insert(task.after.end(), other.frontier_[replica].begin(), other.frontier_[replica].end());
    frontier_[replica] = other.frontier_[replica] = {add(std::move(task))};
  }
}

Row StageWriter::send(const std::string& name, int to_stage, Bytes size, const std::string& channel,
                      const std::string& flow) {
  Row row;
  for (int replica = 0; replica < job_.replicas; ++replica) {
    const int from = job_.rank_of(stage_, replica);
    const int to = job_.rank_of(to_stage, replica);
    row.push_back(
        add({.id = fmt::format("{}@{}", name, from),
             .ranks = {from, to},
             .transfer = Transfer{TransferKind::send, size, fmt::format("{}{}-{}", channel, from, to),
                                  flow.empty() ? flow : fmt::format("{}/{}", flow, replica)},
             .after = frontier_[replica]}));
  }
  return row;
}

Row StageWriter::collective(const std::string& name, Transfer transfer, const Groups& groups,
                            const Frontier& after) {
  const int count = job_.replicas / groups.size;
  const std::string flow = transfer.flow;
  Row row(job_.replicas);
  for (int group = 0; group < count; ++group) {
    transfer.communicator = groups.name + std::to_string(stage_ * count + group);
    if (!flow.empty()) transfer.flow = flow + "@" + transfer.communicator;
    Task task{.id = name + "@" + transfer.communicator, .transfer = transfer};
    for (int member = 0; member < groups.size; ++member) {
      const int replica =
          (group / groups.stride * groups.size + member) * groups.stride + group % groups.stride;
      task.ranks.push_back(job_.rank_of(stage_, replica));
      task.after.insert(task.after.end(), after[replica].begin(), after[replica].end());
      row[replica] = static_cast<TaskIndex>(tasks_.size());
    }
    // One rank's own exchanges are named after it, as its computations are.
    if (groups.size == 1) task.id = name + "@" + std::to_string(task.ranks[0]);
    add(std::move(task));
  }
  return row;
}

}  // namespace echelon
