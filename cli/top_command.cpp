#include <fmt/core.h>
#include <unistd.h>

#include <map>
#include <thread>

#include "base/input_error.h"
#include "base/input_file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "nccl-plugin/telemetry/metrics.h"
#include "sim/report/json.h"
#include "sim/report/table.h"

namespace echelon::cli {
namespace {

namespace fs = std::filesystem;
using sim::Json;

constexpr Bytes kLargestFile{16'000'000};
/// A file this old is a stopped process's.
constexpr auto kStaleAfter = 10 * plugin::Metrics::kInterval;

/// A line like NAME{KEY="TEXT",...} VALUE.
struct Sample {
  std::string name;
  std::map<std::string, std::string> labels;
  double value = 0;

  explicit Sample(std::string_view line)
      : name(line.substr(0, line.find('{'))),
        value(parse_number(line.substr(line.rfind(' ') + 1)).value_or(0)) {
    for (std::size_t at = name.size() + 1, equals = 0;
         (equals = line.find("=\"", at)) != std::string_view::npos; at += 2) {
      std::string& text = labels[std::string(line.substr(at, equals - at))];
      for (at = equals + 2; at + 1 < line.size() && line[at] != '"'; ++at)
        text += line[line[at] == '\\' ? ++at : at];
    }
  }
};

void add_communicators(const std::string& text, Json& all) {
  const std::map<std::string, const char*> keys = {{"echelon_operations_total", "operations"},
                                                   {"echelon_sent_bytes_total", "sent_bytes"},
                                                   {"echelon_throughput_bytes_per_second", "bytes_per_s"},
                                                   {"echelon_held_seconds_total", "held_s"},
                                                   {"echelon_tardiness_seconds_total", "tardiness_s"}};
  std::map<std::int64_t, Json> rows;
  const std::map<std::string, const char*> of_the_process = {{"echelon_iteration_seconds", "iteration_s"},
                                                             {"echelon_compared_pairs", "compared_pairs"},
                                                             {"echelon_gain_ratio", "gain"},
                                                             {"echelon_gain_low_ratio", "gain_low"},
                                                             {"echelon_gain_high_ratio", "gain_high"}};
  Json process = {{"order", nullptr}, {"paths", nullptr}, {"trial_s", Json::object()}};
  for (const auto& [name, key] : of_the_process) process[key] = nullptr;
  for (const std::string& line : split(text, '\n')) {
    Sample sample(line);
    const auto number = [&](const char* label) { return parse_integer(sample.labels[label]); };
    const std::int64_t id = number("communicator").value_or(0);
    if (of_the_process.contains(sample.name)) process[of_the_process.at(sample.name)] = sample.value;
    if (sample.name == "echelon_trial_iteration_seconds")
      process["trial_s"][sample.labels["candidate"]] = sample.value;
    if (sample.name == "echelon_decision_info")
      process.update({{"order", sample.labels["order"]}, {"paths", sample.labels["paths"]}});
    if (keys.contains(sample.name) && rows.contains(id)) rows[id][keys.at(sample.name)] = sample.value;
    if (sample.name != "echelon_communicator_info") continue;
    rows[id] = {
        {"job", sample.labels["job_name"]},         {"rank", number("rank") ? Json(*number("rank")) : Json()},
        {"process", number("process").value_or(0)}, {"communicator", id},
        {"ranks", number("ranks").value_or(0)},     {"role", sample.labels["role"]},
        {"source", sample.labels["source"]}};
  }
  if (process["iteration_s"] == 0) process["iteration_s"] = nullptr;
  for (auto& [id, row] : rows) {
    row.update(process);
    all.push_back(std::move(row));
  }
}

Json communicators_in(const fs::path& folder) {
  Json all = Json::array();
  for (const fs::path& file : files_in(folder)) {
    std::error_code gone;
    if (file.extension() != ".prom" ||
        fs::last_write_time(file, gone) + kStaleAfter < fs::file_time_type::clock::now())
      continue;
    try {
      add_communicators(read_input_file(file, kLargestFile), all);
    } catch (const InputError&) {
      if (fs::exists(file, gone)) throw;
    }
  }
  std::stable_sort(all.begin(), all.end(), [](const Json& a, const Json& b) {
    return std::tie(a["job"], a["rank"]) < std::tie(b["job"], b["rank"]);
  });
  return all;
}

/// From any one of the job's processes. Empty where it holds no trials.
std::string outcome_in(const Json& row) {
  if (row["order"].is_null()) return "";
  std::string text = fmt::format(
      "{}: order {}{}.",
      row["job"].get<std::string>().empty() ? "The job" : printable(row["job"].get<std::string>()),
      row["order"] == "trial" ? "on trial" : printable(row["order"].get<std::string>()),
      row["paths"] == "one" ? ", one path" : "");
  std::vector<std::string> timed;
  for (const auto& [candidate, length] : row["trial_s"].items())
    timed.push_back(printable(candidate) + " " + to_string(Seconds{length.get<double>()}));
  if (!timed.empty()) text += " An iteration of the latest trial: " + join(timed) + ".";
  if (row["compared_pairs"].is_null()) return text + "\n";
  if (row["gain"].is_null() || row["gain_low"].is_null() || row["gain_high"].is_null())
    return text + " It is too early to tell the gain.\n";
  return text +
         " Gain over NCCL's behaviour: " + to_string(Gain{row["gain"], row["gain_low"], row["gain_high"]}) +
         ".\n";
}

std::string describe(const Json& communicators, const fs::path& folder) {
  if (communicators.empty())
    return fmt::format("No process is using the plugin here; its metrics would be in {}.\n",
                       printable(folder.string()));
  constexpr auto kLeft = sim::Table::Align::left;
  sim::Table table({{"job", kLeft},
                    {"rank"},
                    {"process"},
                    {"comm"},
                    {"ranks"},
                    {"role", kLeft},
                    {"order from", kLeft},
                    {"throughput"},
                    {"held"},
                    {"tardiness"},
                    {"iteration"}});
  std::map<std::string, std::string> outcomes;
  for (const Json& row : communicators) {
    // A rank with one communicator has no order to try.
    std::string& outcome = outcomes[row["job"].get<std::string>()];
    if (outcome.empty() || !row["trial_s"].empty()) outcome = outcome_in(row);
    const auto number = [&](const char* key) { return row[key].is_null() ? "-" : row[key].dump(); };
    const auto time = [&](const char* key) {
      return row.value(key, Json()).is_null() ? "-" : to_string(Seconds{row[key].get<double>()});
    };
    table.add({row["job"].get<std::string>(), number("rank"), number("process"), number("communicator"),
               number("ranks"), row["role"].get<std::string>(), row["source"].get<std::string>(),
               to_string(BitRate{8 * row.value("bytes_per_s", 0.0)}), time("held_s"), time("tardiness_s"),
               time("iteration_s")});
  }
  std::string text = table.render();
  for (const auto& [job, outcome] : outcomes) text += outcome;
  return text;
}

}  // namespace

int run_top(const TopOptions& options) {
  const fs::path folder =
      plugin::metrics_folder(options.folder.value_or(plugin::environment("ECHELON_METRICS").value_or("")));
  if (folder.empty()) throw InputError("ECHELON_METRICS is off; give the folder that the job uses");
  const bool is_live = !options.once && !options.json && isatty(STDOUT_FILENO) == 1;
  for (;; std::this_thread::sleep_for(plugin::Metrics::kInterval)) {
    const Json communicators = communicators_in(folder);
    fmt::print(
        "{}{}", is_live ? "\x1b[H\x1b[J" : "",
        options.json ? sim::to_line({{"communicators", communicators}}) : describe(communicators, folder));
    if (!is_live) return 0;
    std::fflush(stdout);
  }
}

}  // namespace echelon::cli
