#include "workload/job/stage_writer.h"

#include <fmt/core.h>

namespace echelon {

StageWriter::StageWriter(const Training& job, int stage, std::vector<Task>& tasks)
    : job_(job), stage_(stage), tasks_(tasks), frontier_(job.replicas) {}

TaskIndex StageWriter::add(Task task) {
  tasks_.push_back(std::move(task));
  return static_cast<TaskIndex>(tasks_.size() - 1);
}

void StageWriter::wait_for(const Row& row) {
  for (std::size_t replica = 0; replica < row.size(); ++replica) frontier_[replica].push_back(row[replica]);
}

void StageWriter::step(const std::string& name, Seconds time, const std::optional<Transfer>& transfer) {
  for (int replica = 0; replica < job_.replicas; ++replica) {
    const int rank = job_.rank_of(stage_, replica);
    Task task{name + "@" + std::to_string(rank), {rank}, time, transfer, frontier_[replica]};
    if (transfer) task.transfer->communicator = "tp" + std::to_string(rank / job_.shards);
    frontier_[replica] = {add(std::move(task))};
  }
}

void StageWriter::compute(const std::string& name, Seconds time) { step(name, time, std::nullopt); }

void StageWriter::among_shards(const std::string& name, TransferKind kind, Bytes size, int merged) {
  step(name, {}, Transfer{.kind = kind, .size = size, .among_lanes = true, .merged = merged});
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
      const int replica = (groups.stride == 1 ? group * groups.size : group) + member * groups.stride;
      task.ranks.push_back(job_.rank_of(stage_, replica));
      task.after.insert(task.after.end(), after[replica].begin(), after[replica].end());
      row[replica] = static_cast<TaskIndex>(tasks_.size());
    }
    add(std::move(task));
  }
  return row;
}

}  // namespace echelon
