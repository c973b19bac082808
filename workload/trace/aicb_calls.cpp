#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/text_lines.h"
#include "workload/trace/job_size.h"
#include "workload/trace/readers.h"
#include "workload/trace/stitch.h"

namespace echelon {
namespace {

constexpr double kLargestSize = 1e15;

struct Row {
  CallKind kind;
  std::string group;
  int group_size;  // 0 if it is not given.
  std::uint64_t size;
  int towards;  // For a send or a receive: 1 for the next stage, -1 for the previous one.
  int line;
};

/// The calls of the first rank of a pipeline stage.
struct Section {
  int first_rank = 0;
  std::optional<int> last_rank;
  std::vector<Row> rows;
};

/// Keeps empty fields. A tensor's shape is quoted, and has commas.
std::vector<std::string> fields_of(const TextLines& lines) {
  std::vector<std::string> fields(1);
  bool quoted = false;
  for (const std::string_view word : lines.words()) {
    for (const char letter : lowercase(word)) {
      if (letter == '"') quoted = !quoted;
      const bool separates = letter == ',' || letter == ';';
      if (separates && !quoted) fields.emplace_back();
      if (letter != '"' && !separates) fields.back() += letter;
    }
  }
  return fields;
}

bool is_header(const TextLines& lines) {
  const std::vector<std::string> fields = fields_of(lines);
  return fields.size() > 1 && std::find(fields.begin(), fields.end(), "comm_type") != fields.end();
}

/// "[rank0 ~ rank127]", or "[ pp_stage1: [rank16, rank17] ]".
Section read_ranks(const TextLines& lines) {
  std::vector<int> ranks;
  for (const std::string_view word : lines.words()) {
    const std::size_t at = lowercase(word).find("rank");
    if (at == std::string::npos) continue;
    const auto rank = parse_integer(word.substr(at + 4, word.find_first_of(",]", at) - at - 4));
    if (!rank || *rank < 0 || *rank >= kMostRanks) lines.fail(quote(word) + " is not a rank");
    ranks.push_back(static_cast<int>(*rank));
  }
  if (ranks.empty() || ranks.back() < ranks.front())
    lines.fail("needs a stage's ranks, like [rank0 ~ rank127]");
  return {ranks.front(), ranks.back()};
}

std::optional<Row> read_row(const TextLines& lines, const std::vector<std::string>& columns, Notes& notes) {
  const std::vector<std::string> fields = fields_of(lines);
  if (fields.size() != columns.size())
    lines.fail(fmt::format("has {} and the header has {}", counted(fields.size(), "field"), columns.size()));
  const auto field = [&](const char* name) {
    const auto column = std::find(columns.begin(), columns.end(), name);
    return column == columns.end() ? "" : fields[column - columns.begin()];
  };
  const auto name_in = [&](const char* column) { return field(column).substr(field(column).find('.') + 1); };
  const std::string type = name_in("comm_type");
  if (type == "computation") notes.count("Computations, left out because the file gives only their shapes");
  if (type == "computation" || type == "epoch_end") return std::nullopt;
  const CallKind kind = call_kind_in(type);
  if (kind == CallKind::unknown) lines.fail("unknown comm_type " + quote(type));
  const auto number = [&](const char* column, double most) {
    const double value = parse_number(field(column)).value_or(-1);
    if (value < 0 || value > most)
      lines.fail(
          fmt::format("{} must be a number from 0 to {:g}, not {}", column, most, quote(field(column))));
    return value;
  };
  const double size = kind == CallKind::barrier ? 0 : number("msg_size", kLargestSize);
  const bool is_sized = !field("comm_group_size").empty() && field("comm_group_size") != "none";
  const double group_size = is_sized ? number("comm_group_size", kMostRanks) : 0;
  return Row{kind,
             name_in("comm_group"),
             static_cast<int>(group_size),
             static_cast<std::uint64_t>(size),
             field("additional").ends_with("next") ? 1 : -1,
             lines.where().line};
}

std::vector<Section> read_sections(std::string_view text, const std::string& file, Notes& notes) {
  std::vector<Section> sections;
  std::vector<std::string> columns;
  for (TextLines lines(text, file); lines.next();) {
    if (lines.words()[0].starts_with('[')) {
      const Section next = read_ranks(lines);
      if (next.first_rank != (sections.empty() ? 0 : sections.back().last_rank.value_or(-2) + 1) ||
          (!sections.empty() && *next.last_rank - next.first_rank != sections[0].last_rank))
        lines.fail("the stages' ranks must run on from 0, and be as many in each");
      sections.push_back(next);
    } else if (is_header(lines)) {
      columns = fields_of(lines);
      if (sections.empty()) sections.emplace_back();
    } else if (const auto row = read_row(lines, columns, notes)) {
      sections.back().rows.push_back(*row);
    }
  }
  if (std::all_of(sections.begin(), sections.end(),
                  [](const Section& section) { return section.rows.empty(); }))
    throw InputError({file}, "has no communication in it");
  return sections;
}

/// The first and last stages share their embeddings, but AICB may list the calls for one of them alone.
void drop_one_sided_calls(std::vector<Section>& sections, Notes& notes) {
  const auto is_shared = [](const Row& row) { return row.group == "embedding_group"; };
  const auto shares = [&](const Section& section) {
    return std::any_of(section.rows.begin(), section.rows.end(), is_shared);
  };
  if (shares(sections.front()) == shares(sections.back())) return;
  for (Section& section : sections)
    notes.count("Calls of the embedding group that only one of its stages makes, left out",
                std::erase_if(section.rows, is_shared));
}

/// Ranks are numbered as in Megatron-LM.
std::vector<int> members_of(const Row& row, int rank, int stage_size, int ranks, const std::string& file) {
  int first = rank;
  int size = row.group_size > 0 ? row.group_size : stage_size;
  int stride = 1;
  if (row.group == "all") return {};
  if (row.group == "embedding_group") return {0, ranks - stage_size};
  if (row.group == "pp_group") {
    std::tie(first, size, stride) = std::tuple(0, ranks / stage_size, stage_size);
  } else if (stage_size % size != 0) {
    throw InputError({file, row.line}, fmt::format("a group of {} does not divide a stage's {}", size,
                                                   counted(stage_size, "rank")));
  } else if (row.group == "dp_group" || row.group == "ep_dp_group") {
    stride = stage_size / size;
  } else if (row.group != "tp_group" && row.group != "ep_group" && row.group != "ep_tp_group") {
    throw InputError({file, row.line}, "unknown comm_group " + quote(row.group));
  }
  std::vector<int> members(size);
  for (int place = 0; place < size; ++place) members[place] = first + place * stride;
  return members;
}

RankProgram program_of(const Section& section, int stage_size, int ranks, const std::string& file) {
  RankProgram program{.file = file, .rank = section.first_rank, .gives_whole_buffers = true};
  std::map<std::string, std::uint32_t> groups;
  RankProgram::Edge latest;
  RankProgram::Edge start;
  const Row* previous = nullptr;
  for (const Row& row : section.rows) {
    const auto [group, is_new] = groups.try_emplace(row.group, groups.size());
    if (is_new) program.groups.push_back({row.group, members_of(row, program.rank, stage_size, ranks, file)});
    program.calls.push_back(
        {row.kind, row.size, group->second, (program.rank + row.towards * stage_size + ranks) % ranks});
    // A receive and then a send with the same peer are one batch.
    const bool in_a_batch = previous != nullptr && previous->kind == CallKind::recv &&
                            row.kind == CallKind::send && previous->towards == row.towards &&
                            previous->line + 1 == row.line;
    if (!in_a_batch) start = latest;
    previous = &row;
    const auto node = program.add(RankProgram::Kind::call, 0, {&start, 1}, program.calls.size() - 1);
    if (row.kind != CallKind::send) latest = {node};
  }
  return program;
}

}  // namespace

bool is_aicb_calls(std::string_view text) {
  TextLines lines(text, "");
  if (lines.next() && lines.words()[0].starts_with('[') && !lines.next()) return false;
  return !lines.words().empty() && is_header(lines);
}

Trace read_aicb_calls(std::string_view text, const std::string& file, const TraceOptions& options) {
  Notes notes;
  std::vector<Section> sections = read_sections(text, file, notes);
  drop_one_sided_calls(sections, notes);
  JobSize size;
  TraceSummary summary{.format = TraceFormat::aicb, .bytes = text.size()};
  std::map<std::string, int> group_sizes;
  for (const Section& section : sections) {
    summary.records += section.rows.size();
    for (const Row& row : section.rows) group_sizes[row.group] = row.group_size;
  }
  if (const auto last = sections.back().last_rank) {
    size.stated = *last + 1;
  } else if (const std::int64_t product =
                 std::int64_t{group_sizes["dp_group"]} * std::max(group_sizes["tp_group"], 1);
             product > 0) {
    size.stated = static_cast<int>(std::min<std::int64_t>(product, kMostRanks + 1));
  }
  const int ranks = size.choose(options, file, notes);
  notes.say("The file has no compute times, so each rank makes its calls one after another.");
  std::vector<RankProgram> programs;
  programs.reserve(sections.size());
  for (const Section& section : sections)
    programs.push_back(program_of(section, ranks / static_cast<int>(sections.size()), ranks, file));
  return stitch(programs, ranks, file, std::move(summary), notes);
}

}  // namespace echelon
