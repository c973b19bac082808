#include "workload/trace/stitch.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/input_error.h"
#include "base/text.h"
#include "workload/trace/clocks.h"
#include "workload/trace/running_order.h"

namespace echelon {
namespace {

/// NCCL's buffer for a connection. A larger send cannot finish before its receive has started.
constexpr double kLargestEagerSend = 4 << 20;
constexpr double kBarrierBytes = 4;
constexpr double kLargestTransfer = 1e15;

Transfer transfer_for(const Meeting& meeting, Notes& notes) {
  const double size = meeting.kind == CallKind::barrier ? kBarrierBytes : *meeting.size;
  // These take as long at the root as the kinds that replace them take everywhere.
  if (meeting.kind == CallKind::gather) notes.count("Gathers, replayed as all-gathers");
  if (meeting.kind == CallKind::scatter) notes.count("Scatters, replayed as reduce-scatters");
  const TransferKind kind = meeting.kind == CallKind::gather    ? TransferKind::allgather
                            : meeting.kind == CallKind::scatter ? TransferKind::reducescatter
                            : meeting.kind == CallKind::barrier
                                ? TransferKind::allreduce
                                : transfer_kind_named(name_of(meeting.kind)).value();
  return {.kind = kind,
          .size = {static_cast<std::uint64_t>(std::min(size, kLargestTransfer))},
          .splits = meeting.splits};
}

std::size_t unawaited_calls(const RankProgram& program) {
  std::vector<bool> needed(program.nodes.size());
  std::size_t unawaited = 0;
  for (std::size_t index = program.nodes.size(); index-- > 0;) {
    const RankProgram::Node& node = program.nodes[index];
    if (node.kind == RankProgram::Kind::call && !needed[index]) ++unawaited;
    if (node.kind != RankProgram::Kind::compute && !needed[index]) continue;
    for (const RankProgram::Edge& edge : program.edges_of(node)) {
      if (edge.from != RankProgram::kStart) needed[edge.from] = true;
    }
  }
  return unawaited;
}

void summarise(std::span<const RankProgram> programs, int ranks, TraceSummary& summary, Notes& notes) {
  summary.recorded_ranks = static_cast<int>(programs.size());
  for (const RankProgram& program : programs) {
    if (program.exposed)
      summary.exposed = summary.exposed.value_or(Seconds{0}) + Seconds{*program.exposed} / programs.size();
    for (const Call& call : program.calls) summary.operations[name_of(call.kind)].add(call.size.value_or(0));
    for (const Group& group : program.groups) {
      if (!group.unlisted) continue;
      notes.say(fmt::format("A group that nothing lists is taken to be {}{}.",
                            summary.recorded_ranks == ranks ? "the ranks that use it" : "every rank",
                            group.size > 0 ? ", or neighbours if its size says otherwise" : ""));
    }
    if (!program.recorded) continue;
    notes.say("The network model replaces the calls' recorded times, which include waiting for peers.");
    notes.count("Calls that no computation depends on, so only the iteration's end waits for them",
                unawaited_calls(program));
  }
}

class Stitcher {
 public:
  Stitcher(const Matching& matching, const std::string& name, Notes& notes)
      : matching_(matching), name_(name), notes_(notes) {
    std::size_t nodes = 0;
    for (const RankProgram* program : matching.programs) nodes += program->nodes.size();
    tasks_.reserve(std::min(2 * nodes, JobGraph::kMostTasks));
  }

  /// A meeting's task has its index.
  void add_meetings() {
    std::vector<std::string> names;
    std::set<std::string> taken;
    for (const Channel& channel : matching_.channels) {
      std::string name = channel.name;
      if (taken.contains(name)) name += fmt::format("@{}", channel.ranks[0]);
      while (!taken.insert(name).second) name += "'";
      names.push_back(std::move(name));
    }
    std::size_t unsized = 0;
    for (const Meeting& meeting : matching_.meetings) {
      const std::vector<int>& ranks = matching_.channels[meeting.channel].ranks;
      Task task{.id =
                    fmt::format("{}.{}.{}", name_of(meeting.kind), names[meeting.channel], meeting.position)};
      if (meeting.size || meeting.kind == CallKind::barrier) {
        task.ranks = ranks;
        task.transfer = transfer_for(meeting, notes_);
        task.transfer->communicator = names[meeting.channel];
      } else {
        task.ranks = {ranks[0]};
        task.compute = Seconds{meeting.shortest};
        task.idle = true;
        ++unsized;
      }
      add(std::move(task));
    }
    notes_.count("Operations with no size, which take what their last rank to arrive recorded", unsized);
  }

  void add_rank(int rank, double skew, std::vector<Interval>& intervals) {
    const RankProgram& program = *matching_.programs[rank];
    rank_ = rank;
    task_of_.clear();
    for (const RankProgram::Node& node : program.nodes) {
      std::vector<TaskIndex> after = dependencies_of(program, node, skew);
      if (node.kind == RankProgram::Kind::call) {
        task_of_.push_back(add_call(program, node.detail, std::move(after)));
      } else if (node.kind == RankProgram::Kind::compute) {
        task_of_.push_back(
            add({program.names[node.detail], {rank}, Seconds{node.duration}, {}, std::move(after)}));
      } else {
        task_of_.push_back(add_wait(node.duration, std::move(after)));
      }
    }
    if (program.rank != rank) return;
    for (const auto& [name, begin, end, recorded] : program.steps)
      intervals.push_back({name, rank, task_of_[begin], task_of_[end], Seconds{recorded}});
  }

  std::vector<Task> finish() && {
    notes_.count("Calls of no known kind, peer or match, which keep their recorded times", unmatched_);
    for (std::size_t meeting = 0; meeting < matching_.meetings.size(); ++meeting) {
      std::vector<TaskIndex>& after = tasks_[meeting].after;
      std::sort(after.begin(), after.end());
      after.erase(std::unique(after.begin(), after.end()), after.end());
    }
    return std::move(tasks_);
  }

 private:
  TaskIndex add(Task task) {
    if (tasks_.size() == JobGraph::kMostTasks) {
      throw InputError(
          {name_}, fmt::format("is above the limit of {} tasks; record fewer steps", JobGraph::kMostTasks));
    }
    tasks_.push_back(std::move(task));
    return static_cast<TaskIndex>(tasks_.size() - 1);
  }

  TaskIndex add_wait(double time, std::vector<TaskIndex> after) {
    return add(
        {.id = "host", .ranks = {rank_}, .compute = Seconds{time}, .after = std::move(after), .idle = true});
  }

  std::vector<TaskIndex> dependencies_of(const RankProgram& program, const RankProgram::Node& node,
                                         double skew) {
    static constexpr RankProgram::Edge kFromTheStart;
    const auto edges = node.edge_count > 0 ? program.edges_of(node) : std::span(&kFromTheStart, 1);
    const double own_lead = edges.size() == 1 ? node.lead : 0;
    std::vector<TaskIndex> after;
    after.reserve(edges.size() + 1);
    for (const auto [from, lag] : edges) {
      if (from == RankProgram::kStart) {
        if (const double time = skew + lag + own_lead; time > 0) after.push_back(add_wait(time, {}));
      } else {
        after.push_back(lag + own_lead > 0 ? add_wait(lag + own_lead, {task_of_[from]}) : task_of_[from]);
      }
    }
    if (node.lead > own_lead) after = {add_wait(node.lead, after)};
    return after;
  }

  TaskIndex add_call(const RankProgram& program, std::uint32_t index, std::vector<TaskIndex> after) {
    const Call& call = program.calls[index];
    const std::uint32_t meeting = matching_.meeting_of[rank_][index];
    if (meeting == Matching::kUnmatched) {
      if (program.rank == rank_) ++unmatched_;
      return add_wait(call.recorded, std::move(after));
    }
    const bool holds_sender = program.recorded && matching_.meetings[meeting].size > kLargestEagerSend;
    if (call.kind == CallKind::recv && !holds_sender && !after.empty()) {
      after.push_back(meeting);
      return add_wait(0, std::move(after));
    }
    tasks_[meeting].after.insert(tasks_[meeting].after.end(), after.begin(), after.end());
    return meeting;
  }

  const Matching& matching_;
  const std::string& name_;
  Notes& notes_;
  std::vector<Task> tasks_;
  int rank_ = 0;
  std::vector<TaskIndex> task_of_;  // By that rank's node.
  std::size_t unmatched_ = 0;
};

}  // namespace

Trace stitch(std::span<const RankProgram> programs, int ranks, const std::string& name, TraceSummary summary,
             Notes& notes) {
  summarise(programs, ranks, summary, notes);
  const Matching matching = match_calls(programs, ranks, notes);
  const std::vector<double> skews = start_skews(matching, notes);
  Stitcher stitcher(matching, name, notes);
  stitcher.add_meetings();
  for (int rank = 0; rank < ranks; ++rank) stitcher.add_rank(rank, skews[rank], summary.intervals);
  std::vector<Task> tasks = std::move(stitcher).finish();
  if (std::none_of(tasks.begin(), tasks.end(), [](const Task& task) { return task.transfer.has_value(); })) {
    throw InputError({name},
                     matching.meetings.empty()
                         ? "has no communication that its ranks agree on; check that the files are of one run"
                         : "does not give the size of any communication; profile with record_shapes=True, "
                           "or with a PyTorch that writes collective metadata");
  }

  const bool has_streams = programs[0].recorded;
  put_in_running_order(tasks, matching.meetings.size(), ranks, !has_streams);
  summary.notes = notes.sentences();
  return {JobGraph(std::move(tasks), ranks, name), std::move(summary)};
}

}  // namespace echelon
