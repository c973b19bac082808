#include "workload/trace/aicb_file.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/text_lines.h"
#include "workload/job/task.h"

namespace echelon {
namespace {

constexpr int kMostRows = 1'000'000;
constexpr std::size_t kFields = 12;
constexpr double kLargest = 1e15;  // Bytes, or nanoseconds.

constexpr std::pair<std::string_view, AicbPolicy> kPolicies[] = {
    {"MICRO", AicbPolicy::micro},
    {"DATA", AicbPolicy::data},
    {"MODEL", AicbPolicy::model},
    {"HYBRID_DATA_MODEL", AicbPolicy::data_model},
    {"HYBRID_MODEL_DATA", AicbPolicy::model_data},
    {"HYBRID_CUSTOMIZED", AicbPolicy::customized},
    {"HYBRID_TRANSFORMER", AicbPolicy::transformer},
    {"HYBRID_TRANSFORMER_FWD_IN_BCKWD", AicbPolicy::transformer},
    {"HYBRID_DLRM", AicbPolicy::dlrm},
    {"HYBRID_DLRM_ENHANCED", AicbPolicy::dlrm},
    {"DISTRIBUTED_INFERENCE", AicbPolicy::inference}};

std::optional<AicbPolicy> policy_named(std::string_view word) {
  for (const auto& [name, policy] : kPolicies) {
    if (lowercase(name) == lowercase(word)) return policy;
  }
  return std::nullopt;
}

AicbPolicy read_policy(const TextLines& lines, std::size_t word) {
  const std::string typed(lines.words()[word]);
  if (const auto policy = policy_named(typed)) return *policy;
  std::vector<std::string> names;
  for (const auto& [name, policy] : kPolicies) names.emplace_back(name);
  lines.fail("unknown parallelism " + quote(typed) + "; " + suggest(typed, names));
}

/// The line with a blank for each colon, so that "pp:2", "pp: 2" and "pp 2" are alike.
std::string header_of(const TextLines& lines) {
  std::string header(lines.where().line - 1, '\n');
  for (const std::string_view word : lines.words()) header.append(word) += ' ';
  std::replace(header.begin(), header.end(), ':', ' ');
  return header;
}

void read_header(TextLines header, AicbWorkload& workload) {
  const std::vector<std::string> keys = {
      "model_parallel_NPU_group", "ep",  "pp", "vpp", "ga", "all_gpus", "pp_comm", "checkpoints",
      "checkpoint_initiates",     "mode"};
  if (!header.next()) header.fail("needs a policy word, such as MICRO");
  const auto& words = header.words();
  workload.policy = read_policy(header, 0);
  std::size_t at = 1;
  if (workload.policy == AicbPolicy::dlrm) {
    if (words.size() == 1) header.fail("needs the number of the last bottom layer, as in 'HYBRID_DLRM 4'");
    workload.last_bottom_row = header.integer(at++, "the last bottom layer", 0, kMostRows);
  }
  // With AICB's keys, the groups are the header's and not the network's.
  if (workload.policy == AicbPolicy::data && words.size() > 1) workload.policy = AicbPolicy::transformer;
  while (at < words.size()) {
    const std::string typed(words[at++]);
    const auto key = std::find_if(keys.begin(), keys.end(),
                                  [&](const auto& one) { return lowercase(one) == lowercase(typed); });
    if (key == keys.end()) header.fail("unknown key " + quote(typed) + "; " + suggest(typed, keys));
    if (workload.has_astra_policy() && *key != "model_parallel_NPU_group" && *key != "all_gpus")
      header.fail(fmt::format("{} has no {}; remove it, or use HYBRID_TRANSFORMER", words[0], quote(*key)));
    const auto next = [&] {
      if (at == words.size()) header.fail(quote(*key) + " needs another number");
      return at++;
    };
    if (*key == "pp_comm") {
      workload.stage_transfer = {static_cast<std::uint64_t>(header.number(next(), *key, kLargest))};
    } else if (*key == "mode") {
      next();  // Training or inference; the rows say what that means.
    } else if (key->starts_with("checkpoint")) {
      std::vector<int>& rows = *key == "checkpoints" ? workload.checkpoints : workload.recomputing;
      for (int left = header.integer(next(), *key, 0, kMostRows); left > 0; --left)
        rows.push_back(header.integer(next(), *key, 0, kMostRows));
      std::sort(rows.begin(), rows.end());
    } else {
      const int value = header.integer(next(), *key, 1, kMostRanks);
      if (*key == "model_parallel_NPU_group") workload.model_group = value;
      if (*key == "ep") workload.experts = value;
      if (*key == "pp") workload.stages = value;
      if (*key == "ga") workload.micro_batches = value;
      if (*key == "all_gpus") workload.gpus = value;
    }
  }
  if (!workload.has_astra_policy()) workload.tensor = workload.model_group.value_or(1);
}

AicbPhase read_phase(const TextLines& lines, std::size_t first, AicbPhase::Group group) {
  AicbPhase phase{Seconds{1e-9 * lines.number(first, "a time in ns", kLargest)},
                  {},
                  group,
                  {static_cast<std::uint64_t>(lines.number(first + 2, "a size in bytes", kLargest))}};
  const std::string word = lowercase(lines.words()[first + 1]);
  if (word == "none") return phase;
  const std::string name = word.substr(0, word.find('_'));
  const std::string suffix = word.substr(name.size());
  phase.kind = name == "send" ? std::nullopt : transfer_kind_named(name);
  if (suffix == "_ep") phase.group = AicbPhase::Group::experts;
  if (suffix == "_dp_ep") phase.group = AicbPhase::Group::expert_replicas;
  if (!phase.kind || (!suffix.empty() && phase.group == group)) {
    lines.fail("unknown collective " + quote(lines.words()[first + 1]) + "; " +
               suggest(word, {"NONE", "ALLREDUCE", "ALLGATHER", "REDUCESCATTER", "ALLTOALL", "BROADCAST",
                              "ALLTOALL_EP", "ALLGATHER_DP_EP", "REDUCESCATTER_DP_EP"}));
  }
  return phase;
}

}  // namespace

bool is_aicb_workload(std::string_view text) {
  TextLines lines(text, "");
  if (!lines.next()) return false;
  const std::string_view word = lines.words()[0];
  return policy_named(word) || (lowercase(word).starts_with("hybrid_") && !word.ends_with(':'));
}

AicbWorkload parse_aicb(std::string_view text, const std::string& file) {
  TextLines lines(text, file);
  AicbWorkload workload;
  if (!lines.next()) lines.fail("is empty");
  read_header({header_of(lines), file}, workload);
  const SourceLine header = lines.where();
  const bool is_customized = workload.policy == AicbPolicy::customized;
  const std::size_t fields = kFields + (is_customized ? 1 : 0);
  if (!lines.next() || lines.words().size() != 1)
    lines.fail("the line after the header needs the number of rows");
  const int declared = lines.integer(0, "the number of rows", 1, kMostRows);
  const SourceLine declaration = lines.where();
  while (lines.next()) {
    if (std::ssize(workload.rows) == declared)
      lines.fail(fmt::format("is beyond the {} declared", counted(declared, "row")));
    if (lines.words().size() != fields)
      lines.fail(fmt::format("a row has {} fields, and this one has {}", fields, lines.words().size()));
    AicbRow& row = workload.rows.emplace_back(
        AicbRow{std::string(lines.words()[0]), read_phase(lines, 2, AicbPhase::Group::tensor),
                read_phase(lines, 5, AicbPhase::Group::tensor), read_phase(lines, 8, AicbPhase::Group::data),
                lines.where().line, is_customized ? read_policy(lines, kFields) : workload.policy});
    if (is_customized && (row.policy < AicbPolicy::data || row.policy > AicbPolicy::model_data))
      lines.fail("a row's parallelism is DATA, MODEL, HYBRID_DATA_MODEL or HYBRID_MODEL_DATA");
    row.weight_gradient.compute += Seconds{1e-9 * lines.number(11, "a time in ns", kLargest)};
  }
  if (std::ssize(workload.rows) < declared) {
    throw InputError(declaration,
                     fmt::format("declares {} but has {}; the file is cut short, or the count is wrong",
                                 counted(declared, "row"), workload.rows.size()));
  }
  if (workload.last_bottom_row >= declared)
    throw InputError(header, fmt::format("the last bottom layer is {}, and the rows count from 0 to {}",
                                         workload.last_bottom_row, declared - 1));
  return workload;
}

}  // namespace echelon
