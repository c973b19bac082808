// Slurm's Key=value grammar, in which topology.conf is written and `scontrol show topology` prints.

#include <fmt/core.h>

#include <map>

#include "base/input_file.h"
#include "base/text.h"
#include "workload/formats/slurm_tree.h"
#include "workload/formats/terminal_text.h"

namespace echelon {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestInclude = 16;
constexpr int kMostIncludes = 10'000;

const std::vector<std::string> kSlurmKeys = {"switchname", "blockname",      "nodes", "switches",
                                             "linkspeed",  "blocksizes",     "level", "blockindex",
                                             "blocksize",  "aggregatedblock"};

/// Calls `visit(statement, line)` without comments and escapes. A backslash at the end of a line joins the
/// next one to it, even within a word.
template <typename Visitor>
void for_each_statement(std::string_view text, Visitor visit) {
  std::string statement;
  int first_line = 0;
  const auto finish = [&] {
    if (!trim(statement).empty()) visit(trim(statement), first_line);
    statement.clear();
  };
  for_each_line(text, [&](std::string_view line, int number) {
    if (statement.empty()) first_line = number;
    for (std::size_t at = 0; at < line.size() && line[at] != '#'; ++at) {
      if (line[at] == '\\') {
        const std::size_t next = line.find_first_not_of(" \t", ++at);
        if (next == std::string_view::npos || (line[next] == '#' && next > at)) return;
      }
      statement += line[at];
    }
    finish();
  });
  finish();
}

std::optional<std::string_view> included_by(std::string_view statement) {
  const std::size_t end = statement.find_first_of(" \t");
  if (end == std::string_view::npos || lowercase(statement.substr(0, end)) != "include") return std::nullopt;
  return trim(statement.substr(end));
}

/// Takes "Key =" off the front, if it is there.
std::optional<std::string_view> take_key(std::string_view& rest) {
  const auto in_key = [](char letter) {
    return is_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z') ||
           (letter >= 'A' && letter <= 'Z');
  };
  const std::string_view key = rest.substr(0, std::ranges::find_if_not(rest, in_key) - rest.begin());
  const std::string_view after = trim(rest.substr(key.size()));
  if (key.empty() || !after.starts_with('=')) return std::nullopt;
  rest = after.substr(1);
  return key;
}

std::string_view take_value(std::string_view& rest, const SourceLine& where) {
  const bool is_apart = rest.starts_with(' ') || rest.starts_with('\t');
  rest = trim(rest);
  if (std::string_view ahead = rest; is_apart && take_key(ahead)) return {};
  const bool is_quoted = rest.starts_with('"');
  if (is_quoted) rest.remove_prefix(1);
  const std::size_t end = rest.find_first_of(is_quoted ? "\"" : " \t");
  if (is_quoted && end == std::string_view::npos) throw InputError(where, "a quotation mark is not closed");
  const std::string_view value = rest.substr(0, end);
  rest = trim(rest.substr(value.size() + (is_quoted ? 1 : 0)));
  return value == "(null)" ? std::string_view() : value;
}

class SlurmConfReader {
 public:
  explicit SlurmConfReader(const FabricAssumptions& assumed) : tree_(assumed) {}

  Topology read(std::string_view text, const std::string& file) && {
    read_text(text, file, 0);
    Topology topology = std::move(tree_).build(file);
    if (!repeated_.empty()) topology.diagnostics.add(Diagnostic::Kind::interpretation, repeated_);
    std::error_code absent;
    if (fs::path path = file;
        path.filename() == "topology.conf" && fs::exists(path.replace_filename("topology.yaml"), absent))
      topology.diagnostics.add(
          Diagnostic::Kind::interpretation,
          "There is a topology.yaml beside this topology.conf. From 25.05, Slurm reads only that one.");
    return topology;
  }

 private:
  using Pairs = std::map<std::string, std::string_view>;

  void read_text(std::string_view text, const std::string& file, int depth) {
    for_each_statement(text, [&](std::string_view statement, int line) {
      const SourceLine where{file, line};
      if (const auto name = included_by(statement)) return include(*name, where, depth + 1);
      // The command may have been copied from a terminal along with its output.
      if (statement.find("scontrol show") == std::string_view::npos) add(pairs_in(statement, where), where);
    });
  }

  void include(std::string_view name, const SourceLine& where, int depth) {
    if (depth > kDeepestInclude)
      throw InputError(where, fmt::format("Include is nested more than {} deep; does a file include itself?",
                                          kDeepestInclude));
    if (++includes_ > kMostIncludes)
      throw InputError(where, fmt::format("is above the limit of {} included files", kMostIncludes));
    const fs::path file = fs::path(where.file).parent_path() / name;
    std::error_code absent;
    if (!fs::is_regular_file(file, absent))
      throw InputError(where, "includes " + quote(file.string()) +
                                  ", which is not a file; copy it there, or give the output of `scontrol "
                                  "show topology`");
    const std::string text = read_input_file(file, YamlField::kLargestFile);
    if ((included_bytes_ += text.size()) > YamlField::kLargestFile.count)
      throw InputError(
          where, "the included files are larger than the limit of " + to_string(YamlField::kLargestFile));
    read_text(plain_text(text), file, depth);
  }

  Pairs pairs_in(std::string_view rest, const SourceLine& where) {
    Pairs pairs;
    while (!rest.empty()) {
      const auto written = take_key(rest);
      if (!written) throw InputError(where, "expected Key=value, not " + quote(rest));
      const std::string key = lowercase(*written);
      if (key == "ringname" || key == "torusname")
        throw InputError(where, "Slurm's rings and tori are not read; describe it with 'generate: torus'");
      if (std::ranges::count(kSlurmKeys, key) == 0)
        throw InputError(where, "unknown key " + quote(*written) + "; " + suggest(key, kSlurmKeys));
      if (pairs.insert_or_assign(key, take_value(rest, where)).second) continue;
      if (key.ends_with("name"))
        throw InputError(where, quote(*written) + " is given twice; put each on a line of its own");
      repeated_ = fmt::format("{}:{}: {} is given twice. The last counts, as in Slurm.",
                              printable(where.file), where.line, quote(*written));
    }
    return pairs;
  }

  void add(Pairs pairs, const SourceLine& where) {
    // An aggregated block only repeats the nodes of several others.
    if (pairs.contains("aggregatedblock") || (pairs.size() == 1 && pairs.contains("blocksizes"))) return;
    const bool is_block = pairs.contains("blockname");
    const std::string name(pairs[is_block ? "blockname" : "switchname"]);
    if (name.empty()) throw InputError(where, "the line needs a SwitchName or a BlockName");
    const bool is_upper = parse_integer(pairs["level"]).value_or(0) > 0;
    if (is_upper && pairs["switches"].empty())
      throw InputError(where,
                       quote(name) + " is above level 0 and has no Switches; the line may be cut short");
    tree_.add({name, where, is_block, tree_.expand(is_upper ? std::string_view() : pairs["nodes"], where),
               tree_.expand(pairs["switches"], where)});
  }

  SlurmTree tree_;
  std::string repeated_;
  int includes_ = 0;
  std::size_t included_bytes_ = 0;
};

}  // namespace

bool is_slurm_conf(std::string_view text) {
  bool is_first = true;
  bool found = false;
  for_each_statement(text, [&](std::string_view statement, int) {
    const bool includes = included_by(statement).has_value();
    const std::string key = lowercase(take_key(statement).value_or(""));
    found = found || (is_first && (includes || !key.empty())) || key == "switchname" || key == "blockname";
    is_first = false;
  });
  return found;
}

Topology read_slurm_conf(std::string_view text, const std::string& file, const FabricAssumptions& assumed) {
  return SlurmConfReader(assumed).read(text, file);
}

}  // namespace echelon
