#include "workload/trace/trace_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/input_error.h"
#include "base/input_file.h"
#include "base/text.h"
#include "workload/trace/aicb_file.h"
#include "workload/trace/packed_file.h"
#include "workload/trace/readers.h"

namespace echelon {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDigits = "0123456789";
constexpr const char* kFormats = "recording, Chakra, PyTorch profiler, AICB or coflow benchmark";

/// "run.12.et.gz" is "run" and 12; "rank-3.json" is "rank-" and 3.
struct NameParts {
  std::string prefix;
  std::optional<int> rank;

  explicit NameParts(const fs::path& path) {
    const std::string name = path.filename();
    const std::size_t word = lowercase(name).rfind("rank");
    const std::size_t named = word == std::string::npos ? word : name.find_first_not_of("-_", word + 4);
    const bool by_word = name.find(".json") != std::string::npos && named < name.size() &&
                         kDigits.find(name[named]) != std::string::npos;
    const std::size_t last =
        by_word ? name.find_first_not_of(kDigits, named) - 1 : name.find_last_of(kDigits);
    const std::size_t first = last >= name.size() ? last : name.find_last_not_of(kDigits, last) + 1;
    prefix = name.substr(0, first);
    if (prefix.ends_with('.')) prefix.pop_back();
    const auto number =
        last >= name.size() ? std::nullopt : parse_integer(name.substr(first, last + 1 - first));
    if (number && *number < kMostRanks) rank = static_cast<int>(*number);
  }
};

FileKind kind_of_file(const fs::path& file) { return kind_of_content(read_packed_head(file)); }

bool is_trace_kind(FileKind kind) { return kind >= FileKind::chakra && kind <= FileKind::coflows; }

std::string names_of(const std::vector<fs::path>& files) {
  constexpr std::size_t kMostNamed = 4;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < std::min(files.size(), kMostNamed); ++i)
    names.push_back(quote(files[i].filename().string()));
  return join(names) +
         (files.size() > kMostNamed ? fmt::format(" and {} more", files.size() - kMostNamed) : "");
}

[[noreturn]] void refuse(const fs::path& file, FileKind kind) {
  throw InputError({file},
                   kind == FileKind::groups ? "is a group file; give the folder that has the traces"
                   : kind == FileKind::host_trace
                       ? "is PyTorch's host trace, which has no GPU times; give the profiler's JSON, or "
                         "convert both to Chakra"
                   : kind == FileKind::event_list
                       ? "is a bare list of events, which gives no sizes; a PyTorch profile is an object "
                         "with 'traceEvents'"
                       : fmt::format("is not a {} trace; for a scenario, use `echelon sim`", kFormats));
}

/// Among several, the one named like the traces, and failing that the usual name.
std::optional<fs::path> find_groups(const fs::path& trace, Notes& notes) {
  std::vector<fs::path> found = files_in(trace.parent_path());
  std::erase_if(found, [](const fs::path& file) {
    const std::string name = lowercase(file.filename().string());
    return !(name.ends_with(".json") || name.ends_with(".json.gz")) || kind_of_file(file) != FileKind::groups;
  });
  for (const std::string& stem :
       {NameParts(trace).prefix + ".", NameParts(trace).prefix, std::string("comm_group.")}) {
    std::vector<fs::path> named = found;
    std::erase_if(named, [&](const fs::path& file) { return !file.filename().string().starts_with(stem); });
    if (!named.empty()) found = std::move(named);
  }
  if (found.size() > 1)
    throw InputError({trace}, "has several group files beside it: " + names_of(found) + "; leave one");
  if (found.empty()) return std::nullopt;
  notes.say("The groups are from " + names_of(found) + ".");
  return found[0];
}

TraceFiles from_file(const fs::path& file, Notes& notes) {
  const NameParts name(file);
  TraceFiles found{kind_of_file(file), {{file, name.rank}}};
  if (!is_trace_kind(found.kind)) refuse(file, found.kind);
  if (found.kind != FileKind::chakra) return found;
  std::size_t siblings = 0;
  for (const fs::path& other : files_in(file.parent_path())) {
    const NameParts parts(other);
    if (parts.prefix != name.prefix || !parts.rank || parts.rank == name.rank ||
        other.extension() != file.extension())
      continue;
    found.highest_sibling = std::max(found.highest_sibling, *parts.rank);
    ++siblings;
  }
  // Digits that end a word, as in "resnet50.et", are a rank only among files that are named alike.
  const bool stands_apart = file.filename().string().substr(name.prefix.size()).starts_with('.') ||
                            name.prefix.empty() || name.prefix.ends_with('_') || name.prefix.ends_with('-') ||
                            lowercase(name.prefix).ends_with("rank");
  if (siblings == 0 && !stands_apart) found.files[0].rank.reset();
  notes.count("Other ranks' files beside this one, which are read only if you give their folder", siblings);
  return found;
}

TraceFiles from_files(const std::vector<fs::path>& files, const fs::path& given, Notes& notes) {
  TraceFiles found;
  std::vector<fs::path> others;
  std::vector<fs::path> traces;  // A file of each.
  std::set<std::pair<FileKind, std::string>> seen;
  for (const fs::path& file : files) {
    const FileKind kind = kind_of_file(file);
    const NameParts name(file);
    // Any binary file looks like Chakra's.
    const bool is_stray = kind == FileKind::chakra &&
                          (!name.rank || lowercase(file.filename().string()).find(".e") == std::string::npos);
    if (kind == FileKind::groups) continue;
    if (!is_trace_kind(kind) || is_stray) {
      others.push_back(file);
      continue;
    }
    const std::string trace = kind == FileKind::kineto || kind == FileKind::recording ? ""
                              : kind == FileKind::chakra                              ? name.prefix
                                                                                      : file.string();
    if (seen.emplace(kind, trace).second) traces.push_back(file);
    found.kind = kind;
    found.files.push_back({file, name.rank});
  }
  if (traces.empty())
    throw InputError({given}, fmt::format("holds no {} trace; folders inside it are not searched", kFormats));
  if (traces.size() > 1)
    throw InputError({given}, "holds several traces, such as " + names_of(traces) +
                                  "; give one file, or Chakra files' common prefix");
  if (!others.empty()) notes.say("Passed over, as no traces: " + names_of(others) + ".");
  std::stable_sort(found.files.begin(), found.files.end(),
                   [](const auto& a, const auto& b) { return a.rank < b.rank; });
  return found;
}

}  // namespace

FileKind kind_of_content(std::string_view head) {
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff")) return FileKind::other;  // UTF-16.
  if (head.starts_with(Recording::kSignature)) return FileKind::recording;
  // Protobuf's field tags are control characters.
  if (std::any_of(head.begin(), head.end(),
                  [](unsigned char byte) { return byte < '\t' || (byte > '\r' && byte < 0x1b); }))
    return FileKind::chakra;
  if (is_aicb_calls(head)) return FileKind::aicb_calls;
  if (is_aicb_workload(head)) return FileKind::aicb_workload;
  if (is_coflow_benchmark(head)) return FileKind::coflows;
  const std::string_view text = trim(head);
  const auto has = [&](std::string_view key) { return text.find(key) != std::string_view::npos; };
  if (text.starts_with('[')) return has("\"ph\"") ? FileKind::event_list : FileKind::other;
  if (!text.starts_with('{')) return FileKind::other;
  if (has("\"echelon-timeline\"")) return FileKind::other;
  if (has("\"traceEvents\"") || has("\"deviceProperties\"") || has("\"schemaVersion\""))
    return FileKind::kineto;
  if (has("\"schema\"") && has("\"nodes\"")) return FileKind::host_trace;
  const std::string_view value = trim(text.substr(text.find(':') + 1));
  const bool lists_ranks = value.starts_with('[') && trim(value.substr(1)).find_first_of("0123456789]") == 0;
  return lists_ranks && !has("npus") ? FileKind::groups : FileKind::other;
}

TraceFiles TraceFiles::at(const fs::path& path, Notes& notes) {
  std::error_code ignored;
  std::vector<fs::path> named;
  if (!fs::exists(path, ignored)) {
    named = files_in(path.parent_path());
    std::erase_if(named, [&](const fs::path& file) { return NameParts(file).prefix != path.filename(); });
  } else if (!fs::is_directory(path, ignored) && !fs::is_regular_file(path, ignored)) {
    throw InputError({path},
                     "is neither a file nor a folder; a trace is read twice, so it cannot come from a pipe");
  }
  TraceFiles found = fs::is_directory(path, ignored) ? from_files(files_in(path), path, notes)
                     : named.empty()                 ? from_file(path, notes)
                                                     : from_files(named, path, notes);
  if (found.kind == FileKind::chakra) found.groups = find_groups(found.files[0].path, notes);
  return found;
}

bool is_trace(const fs::path& path) {
  std::error_code ignored;
  if (path.extension() == ".yaml" || path.extension() == ".yml") return false;
  if (fs::is_regular_file(path, ignored)) return kind_of_file(path) != FileKind::other;
  return fs::is_directory(path, ignored) || fs::exists(path.string() + ".0.et", ignored);
}

}  // namespace echelon
