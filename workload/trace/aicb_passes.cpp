#include "workload/trace/aicb_passes.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/input_error.h"
#include "workload/job/job_graph.h"

namespace echelon {
namespace {

struct Repeats {
  std::size_t first;
  std::size_t length;
};

/// The longest stretch of rows whose names repeat once for each micro-batch.
std::optional<Repeats> find_micro_batches(const std::vector<AicbRow>& rows, std::size_t count) {
  constexpr std::size_t kMostOtherRows = 128;
  if (count == 1) {
    const auto computes = [](const AicbRow& row) {
      return row.forward.kind || row.forward.compute > Seconds{1e-9};
    };
    const std::size_t first = std::find_if(rows.begin(), rows.end(), computes) - rows.begin();
    return Repeats{first, rows.size() - first};
  }
  for (std::size_t length = rows.size() / count; length > 0 && rows.size() - count * length <= kMostOtherRows;
       --length) {
    for (std::size_t at = 0, run = 0; at + length < rows.size(); ++at) {
      run = rows[at].name == rows[at + length].name ? run + 1 : 0;
      if (run == (count - 1) * length) return Repeats{at + 1 - run, length};
    }
  }
  return std::nullopt;
}

class PassWriter {
 public:
  using Phase = AicbPhase AicbRow::*;

  PassWriter(const AicbWorkload& workload, const std::string& file) : workload_(workload), file_(file) {}

  void forward(std::size_t first, std::size_t end, AicbPass& pass) {
    for (std::size_t row = first; row < end; ++row) add(row, &AicbRow::forward, pass);
  }

  void backward(std::size_t first, std::size_t end, AicbPass& pass) {
    const std::vector<int>& checkpoints = workload_.checkpoints;
    for (std::size_t row = end; row-- > first;) {
      if (std::binary_search(workload_.recomputing.begin(), workload_.recomputing.end(),
                             static_cast<int>(row))) {
        const auto later = std::upper_bound(checkpoints.begin(), checkpoints.end(), static_cast<int>(row));
        forward(std::max<std::size_t>(later == checkpoints.begin() ? 0 : later[-1], first), row + 1, pass);
      }
      add(row, &AicbRow::input_gradient, pass);
      add(row, &AicbRow::weight_gradient, pass);
    }
  }

  void add(std::size_t index, Phase which, AicbPass& pass) {
    compute(index, which, pass);
    communicate(index, which, pass);
  }

  /// The weights' gradient comes first, so that its collective overlaps the input's gradient.
  void data_backward(AicbPass& pass) {
    for (std::size_t row = workload_.rows.size(); row-- > 0;) {
      add(row, &AicbRow::weight_gradient, pass);
      if (row > 0) add(row, &AicbRow::input_gradient, pass);
      if (workload_.policy == AicbPolicy::dlrm && std::cmp_equal(row, workload_.last_bottom_row + 1))
        communicate_aside(0, &AicbRow::input_gradient, pass);
    }
  }

  /// The input gradient's collective overlaps the weights' gradient of its own row.
  void model_backward(AicbPass& pass) {
    for (std::size_t row = workload_.rows.size(); row-- > 0;) {
      compute(row, &AicbRow::input_gradient, pass);
      if (row > 0) communicate_aside(row, &AicbRow::input_gradient, pass);
      add(row, &AicbRow::weight_gradient, pass);
      if (row > 0) await(row - 1, pass);
    }
  }

  /// The embeddings' all-to-all, in the first row, overlaps the bottom layers.
  void dlrm_forward(AicbPass& pass) {
    compute(0, &AicbRow::forward, pass);
    communicate_aside(0, &AicbRow::forward, pass);
    for (std::size_t row = 1; row < workload_.rows.size(); ++row) {
      if (std::cmp_equal(row, workload_.last_bottom_row + 1)) await(row, pass);
      add(row, &AicbRow::forward, pass);
    }
  }

 private:
  void compute(std::size_t index, Phase which, AicbPass& pass) {
    if (++added_ > JobGraph::kMostTasks)
      throw InputError({file_}, fmt::format("is above the limit of {} tasks", JobGraph::kMostTasks));
    const AicbRow& row = workload_.rows[index];
    if (pass.empty() || pass.back().phase.kind) pass.push_back({&row});
    pass.back().phase.compute += (row.*which).compute;
  }

  bool communicate(std::size_t index, Phase which, AicbPass& pass) const {
    const AicbRow& row = workload_.rows[index];
    AicbPhase phase = row.*which;
    phase.compute = {};
    if (phase.kind) pass.push_back({&row, phase, which != &AicbRow::weight_gradient});
    return phase.kind.has_value();
  }

  void communicate_aside(std::size_t index, Phase which, AicbPass& pass) const {
    if (!communicate(index, which, pass)) return;
    pass.back().blocks = false;
    pass.back().is_awaited = true;
  }

  /// Begins a row's computation, which waits for what was begun aside.
  void await(std::size_t index, AicbPass& pass) const {
    pass.push_back({.row = &workload_.rows[index], .awaits = true});
  }

  const AicbWorkload& workload_;
  const std::string& file_;
  std::size_t added_ = 0;
};

/// In the order of ASTRA-sim's training loops.
void write_astra_pass(const AicbWorkload& workload, PassWriter& writer, AicbPass& pass, Notes& notes) {
  const AicbPolicy policy = workload.policy;
  policy == AicbPolicy::dlrm ? writer.dlrm_forward(pass) : writer.forward(0, workload.rows.size(), pass);
  if (policy == AicbPolicy::inference) return notes.say("DISTRIBUTED_INFERENCE runs only the forward pass.");
  if (policy == AicbPolicy::data || policy == AicbPolicy::dlrm) return writer.data_backward(pass);
  writer.model_backward(pass);
  if (workload.rows[0].input_gradient.kind)
    notes.say("As in ASTRA-sim, the first row's input gradient is not sent: no layer needs it.");
}

void merge_pass(AicbPass& pass) {
  using Group = AicbPhase::Group;
  if (pass.empty()) return;
  AicbPass merged = {{pass[0].row}};
  AicbPass others;
  for (AicbAction action : pass) {
    AicbPhase& phase = action.phase;
    merged[0].phase.compute += phase.compute;
    if (!phase.kind) continue;
    if (!action.blocks || (phase.group != Group::tensor && phase.group != Group::experts)) {
      others.push_back(action);
      continue;
    }
    if (phase.kind == TransferKind::reducescatter) phase.kind = TransferKind::allgather;  // The same traffic.
    auto same = std::find_if(merged.begin(), merged.end(), [&](const AicbAction& one) {
      return one.phase.kind == phase.kind && one.phase.group == phase.group;
    });
    if (same == merged.end()) same = merged.insert(same, {action.row, {{}, phase.kind, phase.group}});
    same->phase.size.count += std::min(phase.size.count, UINT64_MAX - same->phase.size.count);
    ++same->merged;
  }
  merged.insert(merged.end(), others.begin(), others.end());
  pass = std::move(merged);
}

}  // namespace

AicbPasses AicbPasses::of(const AicbWorkload& workload, const std::string& file, Notes& notes) {
  const std::size_t rows = workload.rows.size();
  PassWriter writer(workload, file);
  AicbPasses passes;
  if (workload.has_astra_policy()) {
    write_astra_pass(workload, writer, passes.before, notes);
    return passes;
  }
  if (workload.policy == AicbPolicy::micro) {
    for (std::size_t row = 0; row < rows; ++row) {
      for (const auto which : {&AicbRow::forward, &AicbRow::input_gradient, &AicbRow::weight_gradient})
        writer.add(row, which, passes.before);
    }
    return passes;
  }
  if (workload.stages == 1) {
    writer.forward(0, rows, passes.before);
    writer.backward(0, rows, passes.before);
    return passes;
  }

  std::size_t count = workload.micro_batches;
  auto repeats = find_micro_batches(workload.rows, count);
  if (!repeats) {
    count = std::min(count, rows);
    repeats = {rows % count, rows / count};
    notes.say(fmt::format("No rows repeat {} times, so they are split evenly among the micro-batches.",
                          workload.micro_batches));
  }
  const auto [first, length] = *repeats;
  const std::size_t end = first + count * length;
  notes.say(fmt::format("Rows {} to {} are taken as {} micro-batches, which every stage runs in 1F1B order.",
                        first + 1, end, count));
  writer.forward(0, first, passes.before);
  for (std::size_t begin = first; passes.forward.size() < count; begin += length) {
    writer.forward(begin, begin + length, passes.forward.emplace_back());
    writer.backward(begin, begin + length, passes.backward.emplace_back());
  }
  writer.forward(end, rows, passes.after);
  writer.backward(end, rows, passes.after);
  writer.backward(0, first, passes.after);
  return passes;
}

void AicbPasses::merge() { for_each(merge_pass); }

}  // namespace echelon
