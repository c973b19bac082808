#include "workload/formats/hugging_face.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "workload/formats/model_families.h"

namespace echelon {
namespace {

const ModelFamily& family_of(const ModelConfig& config, const std::string& type) {
  std::vector<std::string> types;
  for (const ModelFamily& family : model_families()) {
    if (std::ranges::count(family.types, type) > 0) return family;
    types.insert(types.end(), family.types.begin(), family.types.end());
  }
  config.refuse("model_type", fmt::format("the model_type {} is not one that Echelon knows ({})", quote(type),
                                          suggest(type, types)));
}

ModelShape read_common_keys(ModelConfig& config) {
  ModelShape model;
  const std::vector<std::string> layers = {"num_hidden_layers", "n_layer", "n_layers", "num_layers"};
  model.layers = config.number(layers);
  if (model.layers > kMostListedLayers)
    config.fail(layers[0], fmt::format("a config.json may have at most {} layers", kMostListedLayers));
  model.hidden = config.number({"hidden_size", "n_embd", "n_embed", "d_model"});
  model.heads = config.number({"num_attention_heads", "n_head", "n_heads"});
  model.key_heads = config.find({"num_key_value_heads"}).value_or(model.heads);
  model.head_width = config.find({"head_dim", "kv_channels"})
                         .value_or(std::max(1.0, std::floor(model.hidden / model.heads)));
  model.sequence =
      config.find({"max_position_embeddings", "n_positions", "max_seq_len", "seq_length"}).value_or(0);
  model.vocabulary = config.number({"padded_vocab_size", "vocab_size"});
  model.is_tied = config.flag("tie_word_embeddings");
  return model;
}

/// The list overrules whatever pattern the family has.
void read_layer_types(ModelConfig& config, ModelShape& model) {
  const auto types = config.words("layer_types");
  if (!types) return;
  double windows = 0;
  for (const std::string& type : *types) {
    if (type == "sliding_attention" || type == "chunked_attention") {
      ++windows;
    } else if (type != "full_attention" && type != "attention" && type != "deepseek_sparse_attention") {
      config.refuse("layer_types", "'layer_types' has " + quote(type) + ", which Echelon does not model");
    }
  }
  model.window = config.find({"attention_chunk_size", "sliding_window"}, 0).value_or(0);
  model.window_share = types->empty() ? 0 : windows / static_cast<double>(types->size());
}

}  // namespace

bool is_hugging_face_config(const std::string& text) {
  return trim(text).starts_with('{') && (text.find("\"model_type\"") != std::string::npos ||
                                         text.find("\"architectures\"") != std::string::npos ||
                                         text.find("\"hidden_size\"") != std::string::npos);
}

ModelShape read_hugging_face_config(const std::string& text, const std::string& file) {
  const ModelConfig::Json root = ModelConfig::parse(text, file);
  ModelConfig whole(root, text, file);
  std::optional<std::string> type = whole.word("model_type");
  if (!type) whole.refuse("", "it has no 'model_type'");
  if (whole.flag("is_encoder_decoder"))
    whole.fail("is_encoder_decoder", "a model with both an encoder and a decoder is not supported");
  // A multimodal model keeps its language model apart.
  const bool is_nested = whole.has("text_config");
  ModelConfig config = is_nested ? whole.section("text_config") : whole;
  if (is_nested) type = config.word("model_type").value_or(*type + "_text");

  const ModelFamily& family = family_of(config, *type);
  config.add_defaults(family.defaults);
  ModelShape model = read_common_keys(config);
  if (is_nested && !config.has("tie_word_embeddings") && whole.has("tie_word_embeddings"))
    model.is_tied = whole.flag("tie_word_embeddings");
  family.read(config, model);
  read_layer_types(config, model);
  config.refuse_unknown_structure();
  return model;
}

}  // namespace echelon
