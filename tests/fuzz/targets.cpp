// A libFuzzer target for each parser, chosen by FUZZ_PARSER. Refusing an input is fine; nothing else may go
// wrong.

#include <fmt/core.h>

#include <cstdlib>
#include <map>

#include "base/input_error.h"
#include "bench/driver/nccl_conf.h"
#include "scheduler/messages/report.h"
#include "scheduler/plan/plan_file.h"
#include "sim/calibrate/nccl_log.h"
#include "tests/fuzz/wires.h"
#include "workload/formats/foreign_topologies.h"
#include "workload/formats/hugging_face.h"
#include "workload/formats/terminal_text.h"
#include "workload/scenario/scenario.h"
#include "workload/trace/chakra_program.h"
#include "workload/trace/kineto_program.h"
#include "workload/trace/readers.h"
#include "workload/trace/stitch.h"
#include "workload/trace/trace_files.h"

namespace echelon::sim {
namespace {

using Text = std::string_view;
constexpr const char* kFile = "input";
constexpr Text kSeparator = "=RANK=";

/// The input holds up to two ranks' files, of a job with four.
template <typename Reader>
void read_ranks(Text input, Reader read) {
  constexpr int kRanks = 4;
  const std::size_t cut = input.find(kSeparator);
  Notes notes;
  std::vector<RankProgram> programs = {read(input.substr(0, cut), 0, notes)};
  if (cut != Text::npos) programs.push_back(read(input.substr(cut + kSeparator.size()), 1, notes));
  stitch(programs, input.size() % 2 == 0 ? kRanks : 2, kFile, {}, notes);
}

RankProgram read_chakra(Text input, int rank, Notes& notes) {
  return chakra_program(decode_chakra(input, kFile), {kFile, rank, {{"1", {0, 1}}}, {2, 2}}, notes);
}

RankProgram read_kineto(Text input, int rank, Notes& notes) {
  return kineto_program(parse_kineto(std::string(input), kFile), rank, kFile, notes);
}

void read_recording(Text input) {
  const std::size_t cut = input.find(kSeparator);
  std::vector<RecordedFile> files = {{kFile, 0, decode_recording(input.substr(0, cut), kFile)}};
  if (cut != Text::npos)
    files.push_back({kFile, 0, decode_recording(input.substr(cut + kSeparator.size()), kFile)});
  Notes notes;
  read_recordings(std::move(files), kFile, notes);
}

void read_groups(Text input) {
  read_group_list(input);
  read_group_file(input, kFile);
}

void read_quantity(Text input) {
  const Text text = input.substr(input.empty() ? 0 : 1);
  switch (input.empty() ? 0 : input[0] & 7) {
    case 0:
      parse_bytes(text);
      break;
    case 1:
      parse_rate(text);
      break;
    case 2:
      parse_time(text);
      break;
    case 3:
      parse_ratio(text);
      break;
    default:
      parse_share(text, 1);
  }
}

/// A topology may be named by any path, and the fuzzer must not wander among this machine's files.
void read_scenario(Text input) {
  if (input.find_first_of(Text("/\\\0", 3)) == Text::npos)
    parse_scenario(std::string(input), "/nonexistent/input");
}

/// The same goes for an included file.
void read_slurm(Text input) {
  if (input.find('/') == Text::npos) read_slurm_conf(plain_text(input), "/nonexistent/input", {});
}

using Target = void (*)(Text);

Target chosen_target() {
  const std::map<Text, Target> targets = {
      {"aicb", [](Text input) { read_aicb_workload(input, kFile, {.ranks = 8}); }},
      {"aicb-calls", [](Text input) { read_aicb_calls(input, kFile, {.ranks = 8}); }},
      {"chakra", [](Text input) { read_ranks(input, read_chakra); }},
      {"coflow", [](Text input) { read_coflow_benchmark(input, kFile, {}); }},
      {"config", [](Text input) { read_hugging_face_config(std::string(input), kFile).parameters(); }},

      {"groups", read_groups},
      {"ibnetdiscover", [](Text input) { read_ibnetdiscover(plain_text(input), kFile, {}); }},
      {"kineto", [](Text input) { read_ranks(input, read_kineto); }},
      {"nccl-conf", [](Text input) { driver::parse_nccl_conf(input); }},
      {"nccl-json", [](Text input) { read_nccl_json(input, kFile); }},
      {"nccl-log", [](Text input) { parse_nccl_logs(input, kFile); }},
      {"plan", [](Text input) { parse_plan(input, kFile); }},
      {"recording", read_recording},
      {"report", [](Text input) { serialize(parse_reports(input, kFile)); }},
      {"scenario", read_scenario},
      {"simai",
       [](Text input) {
         if (is_simai_topology(input)) read_simai_topology(input, kFile);
       }},
      {"slurm", read_slurm},
      {"slurm-yaml",
       [](Text input) {
         const YamlField root = YamlField::parse(std::string(input), kFile);
         if (is_slurm_yaml(root)) read_slurm_yaml(root, {});
       }},
      {"units", read_quantity},
      {"set-up", plugin::fuzz_set_up},
      {"tcp-replies", plugin::fuzz_tcp_replies},
      {"tcp-chunks", plugin::fuzz_tcp_chunks},
      {"packets", plugin::fuzz_packets}};
  const char* name = secure_getenv("FUZZ_PARSER");
  return targets.at(name != nullptr ? name : "");
}

}  // namespace
}  // namespace echelon::sim

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto target = echelon::sim::chosen_target();
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  echelon::kind_of_content(input);
  echelon::is_slurm_conf(input);
  echelon::is_ibnetdiscover(input);
  try {
    target(input);
  } catch (const echelon::InputError&) {
    return 0;
  }
  return 0;
}
