#include "workload/yaml/yaml_field.h"

#include <fmt/core.h>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>

#include "base/input_file.h"
#include "base/power_units.h"
#include "base/text.h"

namespace echelon {

namespace {

std::string with_indents_expanded(const std::string& text, std::size_t tab_width) {
  std::string expanded;
  std::size_t column = 0;
  bool indenting = true;
  for (const char letter : text) {
    const std::size_t width = indenting && letter == '\t' ? tab_width - column % tab_width : 1;
    expanded.append(width, indenting && letter == '\t' ? ' ' : letter);
    column = letter == '\n' ? 0 : column + width;
    indenting = letter == '\n' || (indenting && (letter == ' ' || letter == '\t'));
  }
  return expanded;
}

/// YAML forbids indenting with tabs. An editor's usual widths are tried, and the first that parses is taken.
YAML::Node load_yaml(const std::string& text) {
  if (text.find("\n\t") == std::string::npos) return YAML::Load(text);
  for (const std::size_t tab_width : {2, 4}) {
    try {
      return YAML::Load(with_indents_expanded(text, tab_width));
    } catch (const YAML::ParserException&) {
      continue;
    }
  }
  return YAML::Load(with_indents_expanded(text, 8));
}

}  // namespace

struct YamlField::Document {
  std::string file;
  std::size_t entries_left;  // Aliases can make a small file read like a huge one.
};

YamlField::YamlField(std::shared_ptr<Document> document, const YAML::Node& node, std::string name)
    : document_(std::move(document)), node_(std::make_shared<YAML::Node>(node)), name_(std::move(name)) {}

YamlField YamlField::load(const std::filesystem::path& path) {
  return parse(read_input_file(path, kLargestFile), path.string());
}

YamlField YamlField::parse(std::string text, const std::string& file) {
  // YAML allows a lone carriage return to end a line, and yaml-cpp does not.
  if (text.find('\n') == std::string::npos) std::replace(text.begin(), text.end(), '\r', '\n');
  constexpr std::size_t kEntriesFromAliases = 2'000'000;
  YAML::Node root;
  try {
    root = load_yaml(text);
  } catch (const YAML::DeepRecursion& error) {
    throw InputError({file, error.mark.line + 1},
                     fmt::format("nested more than {} levels deep", error.depth()));
  } catch (const YAML::Exception& error) {
    const char* remedy = text.find("\n\t") != std::string::npos ? "; indent with spaces, not tabs"
                         : text.find("\u00a0") != std::string::npos
                             ? "; replace its no-break spaces with plain ones"
                         : text.find("```") != std::string::npos ? "; remove the ``` lines"
                                                                 : "";
    throw InputError({file, error.mark.line + 1}, "not valid YAML: " + printable(error.msg) + remedy);
  }
  if (root.IsNull()) throw InputError({file}, "is empty");
  return {std::make_shared<Document>(Document{file, text.size() + kEntriesFromAliases}), root, "the file"};
}

SourceLine YamlField::where() const { return {document_->file, node_->Mark().line + 1}; }

void YamlField::fail(const std::string& cause) const { throw InputError(where(), cause); }

bool YamlField::is_map() const { return node_->IsMap(); }

bool YamlField::is_list() const { return node_->IsSequence(); }

void YamlField::allow_keys(const std::vector<std::string>& keys) const {
  if (!is_map()) fail(name_ + " must be a map with keys among " + join(keys));
  std::set<std::string> seen;
  for (const auto& entry : *node_) {
    const YamlField key(document_, entry.first, "a key");
    const std::string name = lowercase(key.text());
    if (std::find(keys.begin(), keys.end(), name) == keys.end()) {
      key.fail("unknown key " + quote(key.text()) + " in " + name_ + "; " + suggest(name, keys));
    }
    if (!seen.insert(name).second) key.fail(quote(name) + " is given twice; remove one");
  }
}

std::optional<YamlField> YamlField::find(const std::string& key) const {
  if (!is_map()) fail(name_ + " must be a map of keys and values");
  for (const auto& entry : *node_) {
    if (entry.first.IsScalar() && lowercase(entry.first.Scalar()) == key && !entry.second.IsNull()) {
      return YamlField(document_, entry.second, "'" + key + "'");
    }
  }
  return std::nullopt;
}

YamlField YamlField::operator[](const std::string& key) const {
  auto found = find(key);
  if (!found) fail(name_ + " needs '" + key + "'");
  return *std::move(found);
}

std::vector<YamlField> YamlField::items() const {
  if (node_->IsScalar()) return {*this};
  if (!node_->IsSequence()) fail(name_ + " must be a list");
  if (node_->size() > document_->entries_left)
    fail("aliases add more than 2,000,000 list entries to this file");
  document_->entries_left -= node_->size();
  std::vector<YamlField> entries;
  for (const auto& entry : *node_) entries.push_back({document_, entry, "an entry of " + name_});
  return entries;
}

YamlField YamlField::with(const std::string& key, const YamlField& value) const {
  // Nodes are shared, also between an alias and its anchor, so none is changed in place.
  YAML::Node copy(YAML::NodeType::Map);
  for (const auto& entry : *node_) {
    if (!entry.first.IsScalar() || lowercase(entry.first.Scalar()) != key)
      copy.force_insert(entry.first, entry.second);
  }
  copy.force_insert(key, *value.node_);
  return {document_, copy, name_};
}

YamlField YamlField::list_of(const std::vector<YamlField>& entries) const {
  YAML::Node list(YAML::NodeType::Sequence);
  for (const YamlField& entry : entries) list.push_back(*entry.node_);
  return {document_, list, name_};
}

YamlField YamlField::single_value(const std::string& text) const {
  return {document_, YAML::Node(text), name_};
}

YamlField YamlField::empty_map() const { return {document_, YAML::Node(YAML::NodeType::Map), name_}; }

std::string YamlField::text(std::size_t longest) const {
  if (!node_->IsScalar()) fail(name_ + " must be a single value");
  if (node_->Scalar().size() > longest) fail(fmt::format("{} is longer than {} characters", name_, longest));
  return std::string(trim(node_->Scalar()));
}

bool YamlField::boolean() const { return choice({"false", "true", "no", "yes", "off", "on"}) % 2 == 1; }

int YamlField::integer(int least, int most) const {
  const auto value = parse_integer(text());
  if (!value || *value < least || *value > most) {
    fail(fmt::format("{} must be a whole number from {} to {}, not {}", name_, least, most, quote(text())));
  }
  return static_cast<int>(*value);
}

double YamlField::number(double least, double most) const {
  double value = 0;
  if (!YAML::convert<double>::decode(*node_, value) || !(value >= least && value <= most))
    fail(fmt::format("{} must be a number from {:g} to {:g}, not {}", name_, least, most, quote(text())));
  return value;
}

template <typename Parser>
auto YamlField::parsed(Parser parser) const {
  const std::string value = text();
  try {
    return parser(value);
  } catch (const InputError& error) {
    fail(error.what());
  }
}

double YamlField::share(double most) const {
  return parsed([most](std::string_view text) { return parse_share(text, most); });
}

double YamlField::ratio() const { return parsed(parse_ratio); }
Bytes YamlField::bytes() const { return parsed(parse_bytes); }
BitRate YamlField::rate() const { return parsed(parse_rate); }
Seconds YamlField::time() const { return parsed(parse_time); }
double YamlField::watts() const { return parsed(parse_watts); }
double YamlField::celsius() const { return parsed(parse_celsius); }

std::size_t YamlField::choice(const std::vector<std::string>& choices) const {
  const auto found = std::find(choices.begin(), choices.end(), lowercase(text()));
  if (found == choices.end()) fail(name_ + " cannot be " + quote(text()) + "; " + suggest(text(), choices));
  return found - choices.begin();
}

NamedFile locate_file(const std::string& name, const std::optional<std::filesystem::path>& base,
                      const std::vector<std::filesystem::path>& folders, const std::string& noun) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (base && fs::exists(*base / name, ignored) && !fs::is_directory(*base / name, ignored))
    return {*base / name, false};
  std::vector<std::string> names;
  for (const fs::path& folder : folders) {
    for (const auto& entry : fs::directory_iterator(folder, ignored)) {
      if (entry.path().extension() != ".yaml") continue;
      if (entry.path().stem() == lowercase(name)) return {entry.path(), true};
      names.push_back(entry.path().stem());
    }
  }
  std::sort(names.begin(), names.end());
  throw InputError(fmt::format("{} is {} a known {}; {}", quote(name), base ? "neither a file nor" : "not",
                               noun, suggest(name, names)));
}

NamedFile locate_file(const YamlField& field, const std::vector<std::filesystem::path>& folders,
                      const std::string& noun, bool may_be_a_path) {
  const std::string name = field.text();
  const auto base = std::filesystem::path(field.where().file).parent_path();
  try {
    return locate_file(name, may_be_a_path ? std::optional(base) : std::nullopt, folders, noun);
  } catch (const InputError& error) {
    field.fail(error.what());
  }
}

void check_format_version(const YamlField& root) {
  const auto version = root.find("version");
  if (version && version->text() != "1") {
    version->fail("format version " + quote(version->text()) +
                  " needs a newer Echelon; this one reads version 1");
  }
}

std::string yaml_string(const std::string& text) {
  YAML::Emitter emitter;
  emitter << YAML::DoubleQuoted << text;
  return emitter.c_str();
}

}  // namespace echelon
