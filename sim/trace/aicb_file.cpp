#include "sim/trace/aicb_file.h"

#include <fmt/core.h>

#include <algorithm>

#include "scheduler/base/text.h"
#include "scheduler/base/text_lines.h"
#include "scheduler/job/task.h"

namespace echelon::sim {
namespace {

constexpr int kMostRows = 1'000'000;
constexpr std::size_t kFields = 12;
constexpr double kLargest = 1e15;  // Bytes, or nanoseconds.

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
  workload.is_micro = lowercase(words[0]) == "micro";
  for (std::size_t at = 1; at < words.size();) {
    const std::string typed(words[at++]);
    const auto key = std::find_if(keys.begin(), keys.end(),
                                  [&](const auto& one) { return lowercase(one) == lowercase(typed); });
    if (key == keys.end()) header.fail("unknown key " + quote(typed) + "; " + suggest(typed, keys));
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
      if (*key == "model_parallel_NPU_group") workload.tensor = value;
      if (*key == "ep") workload.experts = value;
      if (*key == "pp") workload.stages = value;
      if (*key == "ga") workload.micro_batches = value;
      if (*key == "all_gpus") workload.gpus = value;
    }
  }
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
  const std::string policy = lowercase(lines.words()[0]);
  return policy == "micro" || policy.starts_with("hybrid_transformer") || policy == "data";
}

AicbWorkload parse_aicb(std::string_view text, const std::string& file) {
  TextLines lines(text, file);
  AicbWorkload workload;
  if (!lines.next()) lines.fail("is empty");
  read_header({header_of(lines), file}, workload);
  if (!lines.next() || lines.words().size() != 1)
    lines.fail("the line after the header needs the number of rows");
  const int declared = lines.integer(0, "the number of rows", 1, kMostRows);
  const SourceLine declaration = lines.where();
  while (lines.next()) {
    if (std::ssize(workload.rows) == declared)
      lines.fail(fmt::format("is beyond the {} declared", counted(declared, "row")));
    if (lines.words().size() != kFields)
      lines.fail(fmt::format("a row has {} fields, and this one has {}", kFields, lines.words().size()));
    AicbRow& row = workload.rows.emplace_back(
        AicbRow{std::string(lines.words()[0]), read_phase(lines, 2, AicbPhase::Group::tensor),
                read_phase(lines, 5, AicbPhase::Group::tensor), read_phase(lines, 8, AicbPhase::Group::data),
                lines.where().line});
    row.weight_gradient.compute += Seconds{1e-9 * lines.number(11, "a time in ns", kLargest)};
  }
  if (std::ssize(workload.rows) < declared) {
    throw InputError(declaration,
                     fmt::format("declares {} but has {}; the file is cut short, or the count is wrong",
                                 counted(declared, "row"), workload.rows.size()));
  }
  return workload;
}

}  // namespace echelon::sim
