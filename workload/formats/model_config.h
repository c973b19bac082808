#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/input_error.h"

namespace echelon {

/// One object of a Hugging Face config.json. It notes which keys were asked for, so that the rest can be
/// checked. Errors are InputErrors with the key's line.
class ModelConfig {
 public:
  using Json = nlohmann::json;
  /// Names of one number, as the architectures spell it.
  using Names = std::vector<std::string>;

  static Json parse(const std::string& text, const std::string& file);
  /// All three must outlive it. `from` is where the object begins in the text.
  ModelConfig(const Json& object, const std::string& text, const std::string& file, std::size_t from = 0);

  /// What an absent key means, as a JSON object. A key that is null has no value, whatever its default.
  void add_defaults(const std::string& object) { defaults_.update(Json::parse(object)); }

  bool has(const std::string& key) const { return object_->contains(key); }
  std::optional<int> find(const Names& names, int least = 1);
  int number(const Names& names, int least = 1);
  bool flag(const std::string& key);
  std::optional<std::string> word(const std::string& key);
  std::optional<std::vector<int>> numbers(const std::string& key);
  std::optional<std::vector<std::string>> words(const std::string& key);
  /// An empty one if the key is absent.
  ModelConfig section(const std::string& key);
  /// For keys that change nothing that is modelled.
  void pass_over(const Names& keys) { asked_.insert(keys.begin(), keys.end()); }

  /// Refuses a key that was not asked for, if its name says that it changes the model's structure.
  void refuse_unknown_structure() const;
  [[noreturn]] void fail(const std::string& key, const std::string& cause) const;
  /// As fail(), and shows how to do without the file.
  [[noreturn]] void refuse(const std::string& key, const std::string& cause) const;

 private:
  const Json* value_of(const Names& names, std::string& name);
  std::size_t place_of(const std::string& key) const;

  const Json* object_;
  const std::string* text_;
  const std::string* file_;
  std::size_t from_;
  Json defaults_ = Json::object();
  std::set<std::string> asked_;
};

}  // namespace echelon
