#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/input_error.h"
#include "workload/job/pipeline_schedule.h"
#include "workload/trace/aicb_passes.h"
#include "workload/trace/astra_policy.h"
#include "workload/trace/job_size.h"
#include "workload/trace/readers.h"

namespace echelon {
namespace {

/// A job with more is replayed a pass at a time, and not a row at a time.
constexpr double kMostExactTasks = 500'000;

/// Ranks are numbered as in Megatron-LM: shards first, then replicas with neighbours sharing experts, then
/// stages.
class JobWriter {
 public:
  JobWriter(const AicbWorkload& workload, int ranks)
      : workload_(workload), replicas_(ranks / workload.tensor / workload.stages) {}

  int size_of(AicbPhase::Group group) const {
    return group == AicbPhase::Group::tensor    ? workload_.tensor
           : group == AicbPhase::Group::data    ? replicas_
           : group == AicbPhase::Group::experts ? workload_.experts
                                                : replicas_ / workload_.experts;
  }

  double tasks_for(AicbPasses& passes) const {
    double each = 2.0 * static_cast<double>(passes.forward.size());
    passes.for_each([&](const AicbPass& pass) {
      for (const AicbAction& action : pass) each += 1.0 / replicas_in(action.phase);
    });
    return each * replicas_ * workload_.stages;
  }

  std::vector<Task> write(const AicbPasses& passes) && {
    using Work = PipelineSchedule::Pass::Work;
    const PipelineSchedule schedule{.stages = workload_.stages,
                                    .micro_batches = static_cast<int>(passes.forward.size())};
    add_sends(schedule.micro_batches);
    for (stage_ = 0; stage_ < workload_.stages; ++stage_) {
      waits_.assign(replicas_, {});
      aside_.assign(replicas_, {});
      add_pass(passes.before, "");
      for (const PipelineSchedule::Pass& pass : schedule.passes_of(stage_)) {
        const int batch = pass.micro_batch;
        const bool forward = pass.work == Work::forward;
        const int towards = forward ? 1 : -1;
        for (int replica = 0; replica < replicas_; ++replica) {
          if (const TaskIndex input = send_of(stage_ - towards, towards, batch, replica); input != kNoTask)
            waits_[replica].push_back(input);
        }
        add_pass(forward ? passes.forward[batch] : passes.backward[batch],
                 fmt::format("{}{}.", forward ? 'F' : 'B', batch));
        for (int replica = 0; replica < replicas_; ++replica) {
          if (const TaskIndex output = send_of(stage_, towards, batch, replica); output != kNoTask)
            tasks_[output].after = waits_[replica];
        }
      }
      add_pass(passes.after, "");
    }
    return std::move(tasks_);
  }

 private:
  int rank_of(int stage, int replica) const { return (stage * replicas_ + replica) * workload_.tensor; }

  int replicas_in(const AicbPhase& phase) const {
    return !phase.kind || phase.group == AicbPhase::Group::tensor ? 1 : size_of(phase.group);
  }

  /// ASTRA-sim's activations do not queue behind gradients, even among the same ranks.
  std::string group_name(const AicbAction& action) const {
    constexpr const char* kNames[] = {"tp", "dp", "ep", "edp"};
    constexpr const char* kDimensions[] = {"", "", "-inner", "-outer"};
    const auto group = static_cast<int>(action.phase.group);
    if (!workload_.has_astra_policy()) return kNames[group];
    return std::string(action.is_of_weights() ? "dp" : "mp") + kDimensions[group];
  }

  /// They come first among the tasks, in the order that send_of() expects.
  void add_sends(int batches) {
    batches_ = batches;
    for (int boundary = 0; boundary + 1 < workload_.stages; ++boundary) {
      for (const bool forward : {true, false}) {
        for (int batch = 0; batch < batches; ++batch) {
          for (int replica = 0; replica < replicas_; ++replica) {
            const int from = rank_of(boundary + (forward ? 0 : 1), replica);
            const int to = rank_of(boundary + (forward ? 1 : 0), replica);
            tasks_.push_back({.id = fmt::format("{}{}.r{}", forward ? "activation" : "gradient", batch, from),
                              .ranks = {from, to},
                              .transfer = Transfer{TransferKind::send, workload_.stage_transfer,
                                                   fmt::format("{}->{}", from, to)}});
          }
        }
      }
    }
  }

  TaskIndex send_of(int stage, int towards, int batch, int replica) const {
    const int boundary = std::min(stage, stage + towards);
    if (boundary < 0 || boundary + 1 >= workload_.stages) return kNoTask;
    return ((2 * boundary + (towards > 0 ? 0 : 1)) * batches_ + batch) * replicas_ + replica;
  }

  void add_pass(const AicbPass& pass, const std::string& prefix) {
    for (const AicbAction& action : pass) {
      const AicbPhase& phase = action.phase;
      const int size = replicas_in(phase);
      const int stride = phase.group == AicbPhase::Group::expert_replicas ? workload_.experts : 1;
      for (int first = 0; first < replicas_; ++first) {
        if (first / stride % size == 0) add_task(action, prefix, first, size, stride);
      }
    }
  }

  void add_task(const AicbAction& action, const std::string& prefix, int first, int size, int stride) {
    const auto& [row, phase, blocks, merged, is_awaited, awaits] = action;
    Task task{.id = prefix + row->name, .compute = phase.compute, .line = row->line};
    for (int replica = first; replica < first + size * stride; replica += stride) {
      task.ranks.push_back(rank_of(stage_, replica));
      task.after.insert(task.after.end(), waits_[replica].begin(), waits_[replica].end());
      if (awaits) std::ranges::copy(std::exchange(aside_[replica], {}), std::back_inserter(task.after));
      if (is_awaited) aside_[replica].push_back(static_cast<TaskIndex>(tasks_.size()));
      if (blocks) waits_[replica] = {static_cast<TaskIndex>(tasks_.size())};
    }
    if (phase.kind) {
      task.id += fmt::format(".{}", tasks_.size());
      task.transfer = {.kind = *phase.kind,
                       .size = phase.size,
                       .communicator = fmt::format("{}{}{}", merged > 0 ? "merged " : "", group_name(action),
                                                   task.ranks[0]),
                       .among_lanes = phase.group == AicbPhase::Group::tensor,
                       .merged = merged};
    }
    tasks_.push_back(std::move(task));
  }

  const AicbWorkload& workload_;
  int replicas_;
  int batches_ = 0;
  int stage_ = 0;
  std::vector<Task> tasks_;
  std::vector<std::vector<TaskIndex>> waits_;  // By replica: what its next action waits for.
  std::vector<std::vector<TaskIndex>> aside_;  // Likewise, for its next action that awaits.
};

/// Where there are too few replicas for its experts, an expert group takes in the tensor shards too.
void fold_experts_into_shards(AicbWorkload& workload, Notes& notes) {
  const bool fits = !workload.gpus || *workload.gpus / workload.stages / workload.tensor >= workload.experts;
  if (fits || workload.experts % workload.tensor != 0) return;
  workload.experts /= workload.tensor;
  notes.say(
      "Expert groups span tensor shards. Only their exchanges between replicas are replayed, shard by "
      "shard.");
}

int ranks_for(const AicbWorkload& workload, const TraceOptions& options, const std::string& file,
              Notes& notes) {
  const double replica = 1.0 * workload.model_group.value_or(1) * workload.stages * workload.experts;
  if (replica > kMostRanks)
    throw InputError({file, 1}, fmt::format("its groups are above the limit of {} ranks", kMostRanks));
  const auto least = static_cast<int>(replica);
  return JobSize{.stated = workload.gpus, .least = least, .multiple = least}.choose(options, file, notes);
}

}  // namespace

Trace read_aicb_workload(std::string_view text, const std::string& file, const TraceOptions& options) {
  AicbWorkload workload = parse_aicb(text, file);
  TraceSummary summary{TraceFormat::aicb, 1, workload.rows.size(), text.size()};
  for (const AicbRow& row : workload.rows) {
    for (const AicbPhase* phase : {&row.forward, &row.input_gradient, &row.weight_gradient}) {
      if (phase->kind) summary.operations[name_of(*phase->kind)].add(phase->size.count);
    }
  }
  if (summary.operations.empty() && workload.stages == 1)
    throw InputError({file}, "has no communication in it");

  Notes notes;
  if (workload.policy == AicbPolicy::micro && std::exchange(workload.stages, 1) > 1)
    notes.say("A MICRO workload has no pipeline, so its pp is not used.");
  fold_experts_into_shards(workload, notes);
  const int ranks = ranks_for(workload, options, file, notes);
  if (workload.has_astra_policy()) assign_astra_groups(workload, ranks, options, notes);
  JobWriter writer(workload, ranks);
  AicbPasses passes = AicbPasses::of(workload, file, notes);
  if (workload.stages > 1) {
    notes.say(
        workload.stage_transfer.count > 0
            ? fmt::format(
                  "Each rank sends {} (pp_comm) to the next stage for a micro-batch, and gets as much back.",
                  to_string(workload.stage_transfer))
            : "The header gives no pp_comm, so the sends between stages carry nothing.");
  }
  passes.for_each([&](AicbPass& pass) {
    notes.count("Collectives in a group of one rank, which move nothing",
                std::erase_if(pass, [&](const AicbAction& action) {
                  return action.phase.kind && writer.size_of(action.phase.group) == 1;
                }));
  });
  if (!workload.has_astra_policy() && writer.tasks_for(passes) > kMostExactTasks) {
    passes.merge();
    notes.say(
        "The job is large, so each pass's computation and its tensor and expert collectives are merged.");
  }
  if (const double tasks = writer.tasks_for(passes); tasks > JobGraph::kMostTasks)
    throw InputError({file}, fmt::format("would have {:.3g} tasks on {} ranks, above the limit of {}", tasks,
                                         ranks, JobGraph::kMostTasks));
  summary.notes = notes.sentences();
  return {JobGraph(std::move(writer).write(passes), ranks, file, workload.tensor), std::move(summary)};
}

}  // namespace echelon
