#include "workload/trace/astra_policy.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace echelon {
namespace {

constexpr auto kNoRanks = AicbPhase::Group::tensor;
constexpr auto kAllRanks = AicbPhase::Group::data;
constexpr auto kFirstDimension = AicbPhase::Group::experts;
constexpr auto kOtherDimensions = AicbPhase::Group::expert_replicas;

struct RowGroups {
  AicbPhase::Group model;  // Of the forward pass and the input's gradient.
  AicbPhase::Group data;   // Of the weights' gradient.
};

RowGroups groups_of(AicbPolicy policy, bool is_first_row) {
  if (policy == AicbPolicy::model || policy == AicbPolicy::inference) return {kAllRanks, kNoRanks};
  if (policy == AicbPolicy::data_model) return {kFirstDimension, kOtherDimensions};
  if (policy == AicbPolicy::model_data) return {kOtherDimensions, kFirstDimension};
  return {policy == AicbPolicy::dlrm && is_first_row ? kAllRanks : kNoRanks, kAllRanks};
}

int first_dimension(const AicbWorkload& workload, int ranks, const TraceOptions& options, Notes& notes) {
  if (const auto stated = workload.model_group)
    return workload.policy == AicbPolicy::model_data ? ranks / *stated : *stated;
  if (!options.dimensions.empty() && ranks % options.dimensions[0] == 0) return options.dimensions[0];
  int size = options.gpus_in_a_host;
  if (size == 1 || size >= ranks || ranks % size != 0) {
    size = 1;
    for (int divisor = 2; divisor * divisor <= ranks; ++divisor) size = ranks % divisor == 0 ? divisor : size;
  }
  notes.say(
      fmt::format("The groups follow an ASTRA-sim network's dimensions, and the first is taken to be {}. "
                  "Give such a network, or "
                  "add 'model_parallel_NPU_group: N' to the header.",
                  counted(size, "neighbouring rank")));
  return size;
}

}  // namespace

void assign_astra_groups(AicbWorkload& workload, int ranks, const TraceOptions& options, Notes& notes) {
  constexpr double kLargestBuffer = 1e15;
  const auto is_hybrid = [](const AicbRow& row) {
    return row.policy == AicbPolicy::data_model || row.policy == AicbPolicy::model_data;
  };
  if (std::ranges::any_of(workload.rows, is_hybrid))
    workload.experts = first_dimension(workload, ranks, options, notes);
  const auto assign = [&](AicbPhase& phase, AicbPhase::Group group) {
    phase.group = group;
    if (phase.kind != TransferKind::allgather || group == kNoRanks) return;
    const int members = group == kAllRanks         ? ranks
                        : group == kFirstDimension ? workload.experts
                                                   : ranks / workload.experts;
    phase.size.count =
        static_cast<std::uint64_t>(std::min(static_cast<double>(phase.size.count) * members, kLargestBuffer));
    notes.say("As in ASTRA-sim, an all-gather's size is one rank's input.");
  };
  for (AicbRow& row : workload.rows) {
    const RowGroups groups = groups_of(row.policy, &row == workload.rows.data());
    assign(row.forward, groups.model);
    assign(row.input_gradient, groups.model);
    assign(row.weight_gradient, groups.data);
  }
}

}  // namespace echelon
