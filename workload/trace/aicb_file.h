#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "scheduler/operation/transfer_kind.h"

namespace echelon {

/// A computation and then, perhaps, a collective.
struct AicbPhase {
  enum class Group { tensor, data, experts, expert_replicas };

  Seconds compute{0};
  std::optional<TransferKind> kind;
  Group group = Group::tensor;
  Bytes size;  ///< The whole buffer, but see assign_astra_groups().
};

/// A header's first word. The first two are what AICB writes, and the others are ASTRA-sim's alone.
enum class AicbPolicy {
  micro,
  transformer,
  data,
  model,
  data_model,
  model_data,
  customized,
  dlrm,
  inference
};

struct AicbRow {
  std::string name;
  AicbPhase forward;
  AicbPhase input_gradient;
  AicbPhase weight_gradient;  ///< Nothing waits for its collective. It includes the update's time.
  int line = 0;
  AicbPolicy policy = AicbPolicy::transformer;  ///< The workload's, unless that is `customized`.
};

/// ASTRA-sim's text workload, or the wider form that AICB writes for SimAI: what one rank of one pipeline
/// stage does.
struct AicbWorkload {
  AicbPolicy policy = AicbPolicy::transformer;
  std::optional<int> model_group;  ///< As the header states it.
  int last_bottom_row = 0;         ///< Of DLRM.
  int tensor = 1;
  int experts = 1;
  int stages = 1;
  int micro_batches = 1;
  std::optional<int> gpus;
  Bytes stage_transfer;
  std::vector<int> checkpoints;  ///< Rows, ascending.
  std::vector<int>
      recomputing;  ///< Ascending rows whose backward pass first repeats the forward one from a checkpoint.
  std::vector<AicbRow> rows;

  bool has_astra_policy() const { return policy > AicbPolicy::transformer; }
};

bool is_aicb_workload(std::string_view text);
/// Throws InputError.
AicbWorkload parse_aicb(std::string_view text, const std::string& file);

}  // namespace echelon
