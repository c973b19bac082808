#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/input_error.h"
#include "base/units.h"

namespace YAML {
class Node;
}

namespace echelon {

/// A value in a YAML file that knows where it stands. Every accessor throws InputError with the
/// file and line when the value is not what was asked for. Keys match in any letter case.
class YamlField {
 public:
  static constexpr Bytes kLargestFile{64'000'000};

  static YamlField load(const std::filesystem::path& path);
  static YamlField parse(std::string text, const std::string& file);

  SourceLine where() const;
  [[noreturn]] void fail(const std::string& cause) const;

  bool is_map() const;
  bool is_list() const;
  /// Refuses anything but a map with no other keys than these, each at most once.
  void allow_keys(const std::vector<std::string>& keys) const;
  /// Absent when the key is missing or has no value.
  std::optional<YamlField> find(const std::string& key) const;
  YamlField operator[](const std::string& key) const;
  /// A list's entries; a single value counts as a list of one.
  std::vector<YamlField> items() const;

  /// A copy of this map, in which a key has another value or is new.
  YamlField with(const std::string& key, const YamlField& value) const;
  /// New fields in the same file.
  YamlField list_of(const std::vector<YamlField>& entries) const;
  YamlField single_value(const std::string& text) const;
  YamlField empty_map() const;

  std::string text(std::size_t longest = 4096) const;
  bool boolean() const;
  int integer(int least, int most) const;
  double number(double least, double most) const;
  /// "5%" or "0.05", up to `most`.
  double share(double most) const;
  /// "4" or "4:1".
  double ratio() const;
  Bytes bytes() const;
  BitRate rate() const;
  Seconds time() const;
  double watts() const;
  double celsius() const;
  /// The index of the value among `choices`.
  std::size_t choice(const std::vector<std::string>& choices) const;

 private:
  struct Document;
  YamlField(std::shared_ptr<Document> document, const YAML::Node& node, std::string name);
  template <typename Parser>
  auto parsed(Parser parser) const;

  std::shared_ptr<Document> document_;
  std::shared_ptr<const YAML::Node> node_;
  std::string name_;
};

/// The file that `name` stands for: a path from `base`, or else NAME.yaml in one of the folders. Throws
/// InputError, with no place, that lists the known ones.
struct NamedFile {
  std::filesystem::path file;
  bool by_name;
};
NamedFile locate_file(const std::string& name, const std::optional<std::filesystem::path>& base,
                      const std::vector<std::filesystem::path>& folders, const std::string& noun);
/// The same from the field's own file, and with its place in an error.
NamedFile locate_file(const YamlField& field, const std::vector<std::filesystem::path>& folders,
                      const std::string& noun, bool may_be_a_path = true);

/// Refuses a file whose optional `version` is not one that this release reads.
void check_format_version(const YamlField& root);

/// Any text, quoted.
std::string yaml_string(const std::string& text);

}  // namespace echelon
