#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/input_file.h"
#include "workload/formats/hugging_face.h"
#include "workload/scenario/readers.h"

namespace echelon {
namespace {

using Family = ModelShape::Family;

std::vector<std::string> model_keys() {
  return {"version",    "family",       "layers",     "hidden",      "seq",    "heads",        "kv_heads",
          "head_dim",   "vocab",        "tied",       "positions",   "window", "window_share", "kv_rank",
          "q_rank",     "rope_dim",     "v_head_dim", "ffn",         "gated",  "experts",      "top_k",
          "shared_ffn", "dense_layers", "dense_ffn",  "convolutions"};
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
    file_ = locate_file(*from, options.model_folders, "model", options.opens_paths).file.string();
    const std::string text = read_input_file(file_, YamlField::kLargestFile);
    if (is_hugging_face_config(text)) {
      config_ = read_hugging_face_config(text, file_);
      return;
    }
    base_ = YamlField::parse(text, file_);
    if (const auto type = base_->find("model_type"))
      type->fail("a config.json must be one JSON object, in UTF-8");
    check_format_version(*base_);
    base_->allow_keys(model_keys());
  }

  ModelShape read() const {
    if (const auto convolutions = find("convolutions")) return read_cnn(*convolutions);
    ModelShape model = config_.value_or(ModelShape{.sequence = 0});
    for (const auto& [key, value] :
         {std::pair{"layers", &model.layers}, {"hidden", &model.hidden}, {"seq", &model.sequence}}) {
      set(*value, key);
      if (*value == 0) fail_for_lack_of(key);
    }
    set(model.vocabulary, "vocab");
    set(model.positions, "positions", 0);
    if (const auto tied = find("tied")) model.is_tied = tied->boolean();
    if (const auto family = find("family")) model.family = Family(family->choice({"decoder", "encoder"}));
    read_attention(model);
    read_blocks(model);
    // Models with gated blocks have RMS norms, and seldom any bias.
    if (!config_) model.other_parameters = (model.is_gated ? 2 : 13) * model.hidden;
    return model;
  }

 private:
  std::optional<YamlField> find(const std::string& key) const {
    if (auto own = field_.is_map() ? field_.find(key) : std::nullopt) return own;
    return base_ ? base_->find(key) : std::nullopt;
  }

  void set(double& value, const std::string& key, int least = 1) const {
    if (const auto found = find(key)) value = found->integer(least, kLargestDimension);
  }

  [[noreturn]] void fail_for_lack_of(const std::string& key) const {
    field_.fail(file_.empty() ? fmt::format("'model' needs '{}'", key)
                              : fmt::format("{} does not give '{}'; write it like {{from: FILE, {}: N}}",
                                            file_, key, key));
  }

  /// What a config.json left to follow from other sizes goes on following them.
  void read_attention(ModelShape& model) const {
    if (!config_) model.heads = std::max(1, static_cast<int>(model.hidden) / 128);
    set(model.heads, "heads");
    if (!config_ || config_->key_heads == config_->heads) model.key_heads = model.heads;
    set(model.key_heads, "kv_heads");
    if (!config_ || config_->query_width() == config_->hidden) model.head_width = model.hidden / model.heads;
    set(model.head_width, "head_dim");

    set(model.window, "window", 0);
    if (!config_ || config_->window == 0) model.window_share = 1;
    if (const auto share = find("window_share")) model.window_share = share->share(1);

    set(model.key_rank, "kv_rank", 0);
    for (const char* key : {"q_rank", "rope_dim", "v_head_dim"}) {
      if (model.key_rank == 0 && find(key))
        find(key)->fail(fmt::format("'{}' is for latent attention, which needs 'kv_rank'", key));
    }
    set(model.query_rank, "q_rank", 0);
    set(model.rotary_width, "rope_dim", 0);
    if (model.rotary_width >= model.head_width)
      field_.fail("'rope_dim' is a part of 'head_dim', so it must be less");
    if (model.value_width == 0) model.value_width = model.head_width - model.rotary_width;
    set(model.value_width, "v_head_dim");
  }

  void read_blocks(ModelShape& model) const {
    if (!config_) model.feed_forward = 4 * model.hidden;
    set(model.feed_forward, "ffn");
    if (const auto gated = find("gated")) model.is_gated = gated->boolean();
    set(model.experts, "experts");
    const bool config_chooses = config_ && config_->experts > 1;
    model.experts_per_token = std::min(model.experts, config_chooses ? config_->experts_per_token : 2);
    if (const auto chosen = find("top_k"))
      model.experts_per_token = chosen->integer(1, static_cast<int>(model.experts));
    set(model.shared_feed_forward, "shared_ffn", 0);
    if (const auto dense = find("dense_layers")) model.dense_layers = read_layer_numbers(*dense);
    // A model may have been cut down to fewer layers.
    std::erase_if(model.dense_layers, [&](int layer) { return layer >= model.layers; });
    set(model.dense_feed_forward, "dense_ffn");
    if (!model.dense_layers.empty() && model.dense_feed_forward == 0) fail_for_lack_of("dense_ffn");
  }

  /// A list, or how many come first.
  static std::vector<int> read_layer_numbers(const YamlField& field) {
    std::set<int> layers;
    if (field.is_list()) {
      for (const YamlField& entry : field.items()) layers.insert(entry.integer(0, kMostListedLayers - 1));
    } else {
      for (int layer = field.integer(0, kMostListedLayers); layer > 0; --layer) layers.insert(layer - 1);
    }
    return {layers.begin(), layers.end()};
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
  std::string file_;  // That it is from, which is one of these two.
  std::optional<YamlField> base_;
  std::optional<ModelShape> config_;
};

}  // namespace

ModelShape read_model(const YamlField& field, const ScenarioOptions& options) {
  return ModelReader(field, options).read();
}

}  // namespace echelon
