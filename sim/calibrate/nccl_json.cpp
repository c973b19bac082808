// The file that nccl-tests writes with -J. A run that crashes leaves it unfinished, so each rank and row is
// taken as the parser reaches its end.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "sim/calibrate/nccl_output.h"
#include "workload/job/task.h"

namespace echelon::sim {
namespace {

class NcclJsonReader {
 public:
  explicit NcclJsonReader(const std::string& file) { output_.where.file = file; }

  NcclOutput read(std::string_view text) && {
    try {
      const Value nothing = Value::parse(
          text, [this](int depth, Event event, const Value& value) { return keeps(depth, event, value); });
    } catch (const Value::parse_error& error) {
      const auto line = static_cast<int>(std::ranges::count(text.substr(0, error.byte), '\n')) + 1;
      if (output_.rows.empty())
        throw InputError({output_.where.file, line},
                         "is not valid JSON, and has no row before the fault; did the run crash?");
      output_.notes.push_back(fmt::format(
          "Its JSON is cut short or damaged at line {}, so only the rows before that are used.", line));
    } catch (const Value::out_of_range&) {
      throw InputError(output_.where, "has a number that is too large");
    }
    add_unlisted_ranks();
    return std::move(output_);
  }

 private:
  using Value = nlohmann::json;
  using Event = Value::parse_event_t;
  static constexpr int kDeepest = 32;

  static double number_in(const Value& object, const char* key, double otherwise) {
    const auto found = object.find(key);
    if (found == object.end()) return otherwise;
    if (found->is_string()) return parse_number(trim(found->get<std::string>())).value_or(otherwise);
    return found->is_number() ? found->get<double>() : otherwise;
  }

  static std::string text_in(const Value& object, const char* key) {
    const auto found = object.find(key);
    return found != object.end() && found->is_string() ? lowercase(trim(found->get<std::string>())) : "";
  }

  int count_in(const Value& object, const char* key, int otherwise) const {
    const double count = number_in(object, key, otherwise);
    if (count < 0 || count >= kMostRanks)
      throw InputError(output_.where, fmt::format("'{}' must be a number from 0 to {}", key, kMostRanks - 1));
    return static_cast<int>(count);
  }

  /// An object is dropped once it is read, except for a row's results, which are read with their row.
  bool keeps(int depth, Event event, const Value& value) {
    if (depth >= kDeepest)
      throw InputError(output_.where, fmt::format("is nested more than {} levels deep", kDeepest));
    if (event == Event::key) keys_.at(depth) = value.get<std::string>();
    if (event == Event::value && depth == 2 && keys_[1] == "args") read_argument(value);
    if (event != Event::object_end) return true;
    if (keys_[1] == "config" && depth == 1) read_config(value);
    if (keys_[1] == "config" && depth == 3 && keys_[2] == "devices") read_rank(value);
    if (keys_[1] == "results" && depth == 2) read_row(value);
    return keys_[1] == "results" && depth == 3 && keys_[3] == "out_of_place";
  }

  void read_argument(const Value& argument) {
    if (arguments_++ > 0 || !argument.is_string()) return;
    const std::string path = argument.get<std::string>();
    const std::string program = lowercase(path.substr(path.find_last_of("/\\") + 1));
    if (program.find("_perf") != std::string::npos) output_.program = program;
    output_.commands = {program};
  }

  void read_config(const Value& config) {
    ranks_of_a_process_ = std::int64_t{count_in(config, "nthreads", 1)} * count_in(config, "ngpus", 1);
  }

  void read_rank(const Value& device) {
    add_rank({count_in(device, "rank", static_cast<int>(output_.ranks.size())),
              static_cast<int>(std::clamp(number_in(device, "group", 0), -2e9, 2e9)),
              text_in(device, "hostname"), count_in(device, "device", 0)});
  }

  void add_rank(NcclOutput::Rank rank) {
    constexpr std::size_t kLongestHost = 255;
    if (output_.ranks.size() == kMostRanks || rank.number >= kMostRanks)
      throw InputError(output_.where, fmt::format("is above the limit of {} ranks", kMostRanks));
    if (rank.host.size() > kLongestHost) rank.host = rank.host.substr(0, kLongestHost);
    output_.ranks.push_back(std::move(rank));
  }

  /// The file lists only the first rank of each process, whose GPUs follow one another.
  void add_unlisted_ranks() {
    const std::vector<NcclOutput::Rank> firsts = output_.ranks;
    const auto is_first = [&](const NcclOutput::Rank& rank) {
      return rank.number % ranks_of_a_process_ == 0;
    };
    if (ranks_of_a_process_ < 2 || !std::ranges::all_of(firsts, is_first)) return;
    for (const NcclOutput::Rank& first : firsts) {
      for (int next = 1; next < ranks_of_a_process_; ++next)
        add_rank({first.number + next, first.group, first.host, first.device + next});
    }
  }

  void read_row(const Value& entry) {
    const double size = number_in(entry, "size", -1);
    if (size == 0) return;
    const auto results = entry.find("out_of_place");
    if (size < 1 || size > NcclOutput::kLargestSize || results == entry.end()) {
      ++output_.broken_rows;
      return;
    }
    if (output_.rows.size() == NcclOutput::kMostRows)
      throw InputError(output_.where, fmt::format("is above the limit of {} rows", NcclOutput::kMostRows));
    output_.has_cpu_times = output_.has_cpu_times || results->contains("cpu_time");
    const std::string reduction = text_in(entry, "redop");
    const NcclOutput::Row row{.size = {static_cast<std::uint64_t>(size)},
                              .reduces = !reduction.empty() && reduction != "none",
                              .has_root = number_in(entry, "root", -1) >= 0,
                              .time_us = number_in(*results, "time", -1),
                              .algbw = number_in(*results, "alg_bw", -1),
                              .busbw = number_in(*results, "bus_bw", -1)};
    if (row.is_consistent()) {
      output_.rows.push_back(row);
    } else {
      ++output_.broken_rows;
    }
  }

  NcclOutput output_;
  std::array<std::string, kDeepest> keys_;  // The last at each depth.
  std::size_t arguments_ = 0;
  std::int64_t ranks_of_a_process_ = 1;
};

}  // namespace

bool is_nccl_json(std::string_view text) {
  const auto has = [&](std::string_view key) { return text.find(key) != std::string_view::npos; };
  return trim(text).starts_with('{') && (has("\"out_of_place\"") || has("\"nccl_version\""));
}

NcclOutput read_nccl_json(std::string_view text, const std::string& file) {
  return NcclJsonReader(file).read(text);
}

}  // namespace echelon::sim
