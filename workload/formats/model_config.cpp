#include "workload/formats/model_config.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "workload/job/model_shape.h"

namespace echelon {
namespace {

int line_at(const std::string& text, std::size_t place) {
  const auto end = text.begin() + static_cast<std::ptrdiff_t>(std::min(place, text.size()));
  return 1 + static_cast<int>(std::count(text.begin(), end, '\n'));
}

bool mentions(const std::string& key, std::initializer_list<const char*> words) {
  return std::ranges::any_of(words, [&](const char* word) { return key.find(word) != std::string::npos; });
}

bool is_structural(const std::string& key) {
  return mentions(key,
                  {"expert",    "moe",        "lora",      "mamba",       "ssm",          "hybrid",
                   "cross_att", "layer_type", "shared",    "linear_",     "per_layer",    "encoder_decoder",
                   "block_",    "kv_",        "key_value", "multi_query", "intermediate", "ffn",
                   "head_dim",  "mlp_"}) &&
         !mentions(key, {"loss", "logits",   "jitter",         "drop",  "norm",     "scal",
                         "coef", "alpha",    "implementation", "dtype", "capacity", "_gate",
                         "_act", "parallel", "moe_group",      "bias",  "uniform",  "dispatch",
                         "aux",  "fusion",   "cache",          "quant"});
}

}  // namespace

ModelConfig::Json ModelConfig::parse(const std::string& text, const std::string& file) {
  constexpr int kDeepest = 64;
  const auto limit_the_depth = [&](int depth, Json::parse_event_t, Json&) {
    if (depth > kDeepest)
      throw InputError({file}, fmt::format("is nested more than {} levels deep", kDeepest));
    return true;
  };
  try {
    return Json::parse(text, limit_the_depth, true, true);
  } catch (const Json::parse_error& error) {
    const std::string_view cause = error.what();
    throw InputError({file, line_at(text, error.byte - 1)},
                     "not valid JSON: " + printable(cause.substr(cause.find(": ") + 2, 200)));
  } catch (const Json::out_of_range&) {
    throw InputError({file}, "not valid JSON: a number is too large");
  }
}

ModelConfig::ModelConfig(const Json& object, const std::string& text, const std::string& file,
                         std::size_t from)
    : object_(&object), text_(&text), file_(&file), from_(from) {}

std::size_t ModelConfig::place_of(const std::string& key) const {
  return has(key) ? text_->find('"' + key + '"', from_) : std::string::npos;
}

void ModelConfig::fail(const std::string& key, const std::string& cause) const {
  const std::size_t place = place_of(key);
  throw InputError({*file_, place == std::string::npos ? 0 : line_at(*text_, place)}, cause);
}

void ModelConfig::refuse(const std::string& key, const std::string& cause) const {
  fail(key,
       cause +
           "; give the model's dimensions in the scenario instead, like "
           "model: {layers: 32, hidden: 4096, heads: 32, ffn: 11008, gated: true, vocab: 32000, seq: 4096}");
}

const ModelConfig::Json* ModelConfig::value_of(const Names& names, std::string& name) {
  pass_over(names);
  bool is_null = false;
  for (const Json* source : {object_, static_cast<const Json*>(&defaults_)}) {
    for (const std::string& key : names) {
      const auto found = source->find(key);
      if (found == source->end()) continue;
      name = key;
      if (!found->is_null()) return &*found;
      is_null = true;
    }
    if (is_null) break;
  }
  return nullptr;
}

std::optional<int> ModelConfig::find(const Names& names, int least) {
  std::string name;
  const Json* value = value_of(names, name);
  if (value == nullptr) return std::nullopt;
  const double number = value->is_number() ? value->get<double>() : least - 1.0;
  if (number < least || number > kLargestDimension || number != static_cast<int>(number))
    fail(name, fmt::format("'{}' must be a whole number from {} to {}", name, least, kLargestDimension));
  return static_cast<int>(number);
}

int ModelConfig::number(const Names& names, int least) {
  const std::optional<int> found = find(names, least);
  if (!found) refuse(names[0], fmt::format("'{}' is not given", names[0]));
  return *found;
}

bool ModelConfig::flag(const std::string& key) {
  std::string name;
  const Json* value = value_of({key}, name);
  if (value != nullptr && !value->is_boolean()) fail(key, fmt::format("'{}' must be true or false", key));
  return value != nullptr && value->get<bool>();
}

std::optional<std::string> ModelConfig::word(const std::string& key) {
  std::string name;
  const Json* value = value_of({key}, name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) fail(key, fmt::format("'{}' must be text", key));
  return value->get<std::string>();
}

std::optional<std::vector<int>> ModelConfig::numbers(const std::string& key) {
  std::string name;
  const Json* list = value_of({key}, name);
  if (list == nullptr) return std::nullopt;
  const auto fits = [](const Json& one) { return one.is_number_unsigned() && one <= kLargestDimension; };
  if (!list->is_array() || !std::all_of(list->begin(), list->end(), fits))
    fail(key, fmt::format("'{}' must be a list of whole numbers", key));
  return list->get<std::vector<int>>();
}

std::optional<std::vector<std::string>> ModelConfig::words(const std::string& key) {
  std::string name;
  const Json* list = value_of({key}, name);
  if (list == nullptr) return std::nullopt;
  if (!list->is_array() || !std::all_of(list->begin(), list->end(), std::mem_fn(&Json::is_string)))
    fail(key, fmt::format("'{}' must be a list of words", key));
  return list->get<std::vector<std::string>>();
}

ModelConfig ModelConfig::section(const std::string& key) {
  static const Json empty = Json::object();
  std::string name;
  const Json* object = value_of({key}, name);
  if (object != nullptr && !object->is_object()) fail(key, fmt::format("'{}' must be an object", key));
  return {object != nullptr ? *object : empty, *text_, *file_, place_of(key)};
}

void ModelConfig::refuse_unknown_structure() const {
  for (const auto& [key, value] : object_->items()) {
    const bool is_off = value.empty() || value == false || value == 0;
    if (!is_off && !asked_.contains(key) && is_structural(key))
      refuse(key, quote(key) + " changes the model in a way that Echelon does not know for this model_type");
  }
}

}  // namespace echelon
