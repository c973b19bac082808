#include "workload/trace/group_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/input_error.h"
#include "base/text.h"
#include "workload/job/task.h"

namespace echelon {
namespace {

using nlohmann::json;

constexpr int kDeepest = 8;

/// Throws json::exception, or InputError for too deep a nest.
json parse(std::string_view text, const std::string& file) {
  return json::parse(text, [&](int depth, json::parse_event_t, json&) {
    if (depth > kDeepest)
      throw InputError({file}, fmt::format("is nested deeper than the limit of {}", kDeepest));
    return true;
  });
}

std::optional<std::vector<int>> ranks_in(const json& list) {
  const auto is_rank = [](const json& rank) { return rank.is_number_unsigned() && rank < kMostRanks; };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_rank)) return std::nullopt;
  return list.get<std::vector<int>>();
}

int line_at(std::string_view text, std::size_t offset) {
  const std::string_view before = text.substr(0, offset);
  return 1 + static_cast<int>(std::count(before.begin(), before.end(), '\n'));
}

}  // namespace

std::string plain_group_name(std::string name) {
  if (name.ends_with(".0") && parse_integer(name.substr(0, name.size() - 2))) name.resize(name.size() - 2);
  return name;
}

GroupTable read_group_file(std::string_view text, const std::string& file) {
  const std::string shape = R"(a group file is one JSON object of rank lists, like {"1": [0, 1]})";
  json root;
  try {
    root = parse(text, file);
  } catch (const json::parse_error& error) {
    throw InputError({file, line_at(text, error.byte - 1)}, "is not valid JSON; " + shape);
  } catch (const json::exception&) {
    throw InputError({file}, "has too large a number; " + shape);
  }
  if (!root.is_object()) throw InputError({file}, shape);
  GroupTable groups;
  for (const auto& [name, list] : root.items()) {
    const auto ranks = ranks_in(list);
    if (!ranks) {
      const std::size_t place = text.find('"' + name + '"');
      throw InputError(
          {file, place == std::string_view::npos ? 0 : line_at(text, place)},
          fmt::format("group {} needs a list of ranks from 0 to {}", quote(name), kMostRanks - 1));
    }
    groups[plain_group_name(name)] = *ranks;
  }
  return groups;
}

GroupTable read_group_list(std::string_view inputs) {
  const std::size_t begin = inputs.find("[{");
  const std::size_t end = inputs.rfind("}]");
  if (begin == std::string_view::npos || end == std::string_view::npos || end < begin) return {};
  std::string text(inputs.substr(begin, end + 2 - begin));
  std::erase(text, '\\');  // It may have been printed as a string within JSON.
  GroupTable groups;
  try {
    for (const json& entry : parse(text, "")) {
      if (const auto ranks = ranks_in(entry.at("ranks")))
        groups[plain_group_name(entry.at("pg_name").get<std::string>())] = *ranks;
    }
  } catch (const std::exception&) {
    return {};  // The groups are then unlisted, which is reported.
  }
  return groups;
}

}  // namespace echelon
