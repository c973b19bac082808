#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/text.h"
#include "workload/scenario/readers.h"

namespace echelon {
namespace {

std::string text_or_empty(const std::optional<YamlField>& field) { return field ? field->text() : ""; }

std::vector<int> read_ranks(const YamlField& field, TransferKind kind, int rank_limit) {
  std::vector<int> ranks;
  for (const YamlField& rank : field.items()) ranks.push_back(rank.integer(0, rank_limit - 1));
  if (kind == TransferKind::send && ranks.size() != 2) field.fail("a send needs 'ranks: [from, to]'");
  if (ranks.empty()) field.fail("a collective needs at least one rank");
  if (std::set<int>(ranks.begin(), ranks.end()).size() != ranks.size())
    field.fail("'ranks' names a rank twice");
  return ranks;
}

Task read_task(const YamlField& field, int rank_limit) {
  std::vector<std::string> kinds = transfer_kind_names();
  kinds.emplace_back("compute");
  std::vector<std::string> given;
  std::copy_if(kinds.begin(), kinds.end(), std::back_inserter(given),
               [&](const std::string& kind) { return field.find(kind).has_value(); });
  if (given.size() != 1) {
    std::vector<std::string> any_key = kinds;
    any_key.insert(any_key.end(), {"id", "rank", "ranks", "comm", "flow", "after"});
    field.allow_keys(any_key);
    field.fail("a task needs exactly one of " + join(kinds));
  }

  Task task{.line = field.where().line};
  if (const auto kind = transfer_kind_named(given[0])) {
    field.allow_keys({"id", given[0], "ranks", "comm", "flow", "after"});
    task.ranks = read_ranks(field["ranks"], *kind, rank_limit);
    task.transfer = Transfer{*kind, field[given[0]].bytes(), text_or_empty(field.find("comm")),
                             text_or_empty(field.find("flow"))};
  } else {
    field.allow_keys({"id", "compute", "rank", "after"});
    task.ranks = {field["rank"].integer(0, rank_limit - 1)};
    task.compute = field["compute"].time();
  }
  task.id = field["id"].text();
  return task;
}

[[noreturn]] void fail_unknown_task(const YamlField& name, const std::vector<Task>& tasks) {
  std::vector<std::string> ids;
  ids.reserve(tasks.size());
  for (const Task& task : tasks) ids.push_back(task.id);
  name.fail("no task has the id " + quote(name.text()) + "; " + suggest(name.text(), ids));
}

}  // namespace

JobGraph read_explicit_job(const YamlField& field, std::optional<int> rank_count) {
  const std::vector<YamlField> entries = field.items();
  if (entries.empty()) field.fail("a job needs at least one task");
  std::vector<Task> tasks;
  std::unordered_map<std::string, TaskIndex> by_id;
  int highest_rank = 0;
  for (const YamlField& entry : entries) {
    const Task& task = tasks.emplace_back(read_task(entry, rank_count.value_or(kMostRanks)));
    if (const auto [first, is_new] = by_id.try_emplace(task.id, tasks.size() - 1); !is_new) {
      entry.fail(
          fmt::format("the id {} is already used on line {}", quote(task.id), tasks[first->second].line));
    }
    highest_rank = std::max(highest_rank, *std::max_element(task.ranks.begin(), task.ranks.end()));
  }
  for (TaskIndex index = 0; index < tasks.size(); ++index) {
    const auto after = entries[index].find("after");
    if (!after) continue;
    for (const YamlField& name : after->items()) {
      const auto found = by_id.find(name.text());
      if (found == by_id.end()) fail_unknown_task(name, tasks);
      tasks[index].after.push_back(found->second);
    }
  }
  return {std::move(tasks), rank_count.value_or(highest_rank + 1), field.where().file};
}

}  // namespace echelon
