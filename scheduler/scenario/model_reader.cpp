#include <fmt/core.h>

#include <algorithm>

#include "scheduler/scenario/readers.h"

namespace echelon {
namespace {

using Family = ModelShape::Family;

constexpr int kLargestDimension = 1 << 24;

/// Our keys for a transformer's numbers, each with what Hugging Face's architectures call it.
const std::vector<std::vector<std::string>> kDimensions = {
    {"layers", "num_hidden_layers", "n_layer", "n_layers", "num_layers"},
    {"hidden", "hidden_size", "n_embd", "d_model", "dim"},
    {"heads", "num_attention_heads", "n_head", "n_heads", "num_heads"},
    {"kv_heads", "num_key_value_heads", "num_kv_heads"},
    {"head_dim", "head_dim"},
    {"seq", "max_position_embeddings", "n_positions", "max_seq_len", "seq_length"},
    {"vocab", "vocab_size"},
    {"ffn", "moe_intermediate_size", "intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size",
     "hidden_dim"},
    {"experts", "num_local_experts", "num_experts", "n_routed_experts"},
    {"top_k", "num_experts_per_tok"}};

std::vector<std::string> model_keys() {
  std::vector<std::string> keys = {"version", "family", "gated", "convolutions"};
  keys.reserve(keys.size() + kDimensions.size() + 1);
  for (const std::vector<std::string>& names : kDimensions) keys.push_back(names[0]);
  return keys;
}

Convolution read_convolution(const YamlField& field) {
  field.allow_keys({"in", "out", "kernel", "side", "groups", "count"});
  const auto number = [&](const char* key) {
    return 1.0 * (field.find(key) ? field[key].integer(1, 1 << 16) : 1);
  };
  return {1.0 * field["in"].integer(1, kLargestDimension),
          1.0 * field["out"].integer(1, kLargestDimension),
          number("kernel"),
          number("side"),
          number("groups"),
          number("count")};
}

/// A model's own keys, over those of the file that it is from.
class ModelReader {
 public:
  ModelReader(const YamlField& field, const ScenarioOptions& options) : field_(field) {
    std::vector<std::string> keys = model_keys();
    keys.emplace_back("from");
    if (field.is_map()) field.allow_keys(keys);
    const std::optional<YamlField> from = field.is_map() ? field.find("from") : field;
    if (!from) return;
    base_ = YamlField::load(locate_file(*from, options.model_folders, "model", options.opens_paths).file);
    is_a_config_ = base_->find("model_type") || base_->find("architectures");
    if (is_a_config_) {
      if (const auto text = base_->find("text_config")) base_ = text;
      const auto both = base_->find("is_encoder_decoder");
      if (both && both->boolean()) both->fail("a model with both an encoder and a decoder is not supported");
      return;
    }
    check_format_version(*base_);
    base_->allow_keys(model_keys());
  }

  ModelShape read() const {
    if (const auto convolutions = find("convolutions")) return read_cnn(*convolutions);
    ModelShape model{.layers = required("layers"), .hidden = required("hidden")};
    model.heads = number_or("heads", std::max(1, static_cast<int>(model.hidden) / 128));
    model.key_heads = number_or("kv_heads", model.heads);
    model.head_width = number_or("head_dim", model.hidden / model.heads);
    model.sequence = required("seq");
    model.vocabulary = number_or("vocab", 0);
    model.feed_forward = number_or("ffn", 4 * model.hidden);
    model.experts = number_or("experts", 1);
    const auto chosen = find("top_k");
    model.experts_per_token =
        chosen ? chosen->integer(1, static_cast<int>(model.experts)) : std::min(model.experts, 2.0);
    if (is_a_config_) read_architecture(model);
    if (const auto family = find("family")) model.family = Family(family->choice({"decoder", "encoder"}));
    if (const auto gated = find("gated")) model.is_gated = gated->boolean();
    return model;
  }

 private:
  std::optional<YamlField> find(const std::string& key) const {
    if (auto own = field_.is_map() ? field_.find(key) : std::nullopt) return own;
    if (!is_a_config_) return base_ ? base_->find(key) : std::nullopt;
    for (const std::vector<std::string>& names : kDimensions) {
      for (std::size_t name = 1; names[0] == key && name < names.size(); ++name) {
        if (auto found = base_->find(names[name])) return found;
      }
    }
    return std::nullopt;
  }

  double number_or(const std::string& key, double fallback) const {
    const auto found = find(key);
    return found ? found->integer(1, kLargestDimension) : fallback;
  }

  double required(const std::string& key) const {
    if (!find(key)) {
      field_.fail(base_ ? fmt::format("{} does not give '{}'; write it like {{from: FILE, {}: N}}",
                                      base_->where().file, key, key)
                        : fmt::format("'model' needs '{}'", key));
    }
    return number_or(key, 0);
  }

  /// A config.json does not say these outright.
  void read_architecture(ModelShape& model) const {
    const auto mentions = [&](const char* key, std::initializer_list<const char*> words) {
      const auto value = base_->find(key);
      return value && std::any_of(words.begin(), words.end(), [&](const char* word) {
               return value->text().find(word) != std::string::npos;
             });
    };
    if (mentions("model_type", {"bert", "electra"})) model.family = Family::encoder;
    model.is_gated = mentions("hidden_act", {"silu", "glu"}) || mentions("model_type", {"gemma"});
  }

  static ModelShape read_cnn(const YamlField& convolutions) {
    ModelShape model{.family = Family::cnn};
    for (const YamlField& entry : convolutions.items())
      model.layers += model.convolutions.emplace_back(read_convolution(entry)).count;
    if (model.layers < 1 || model.layers > kLargestDimension)
      convolutions.fail(fmt::format("'convolutions' needs from 1 to {} layers", kLargestDimension));
    return model;
  }

  const YamlField& field_;
  std::optional<YamlField> base_;
  bool is_a_config_ = false;
};

}  // namespace

ModelShape read_model(const YamlField& field, const ScenarioOptions& options) {
  return ModelReader(field, options).read();
}

}  // namespace echelon
