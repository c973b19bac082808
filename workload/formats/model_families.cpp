#include "workload/formats/model_families.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace echelon {
namespace {

using Config = ModelConfig;

// The parts that families share. Those that add to `other_parameters` come after the widths are known.

void add_attention_biases(bool inputs, bool output, ModelShape& model) {
  model.other_parameters +=
      (inputs ? model.query_width() + 2 * model.key_width() : 0) + (output ? model.hidden : 0);
}

void set_window(Config& config, ModelShape& model, double share) {
  model.window = config.find({"sliding_window"}, 0).value_or(0);
  model.window_share = share;
}

/// Llama's layer: RMS norms, and a gated block.
void read_llama(Config& config, ModelShape& model) {
  model.is_gated = true;
  model.feed_forward = config.number({"intermediate_size", "ffn_hidden_size"});
  model.other_parameters = 2 * model.hidden;
  add_attention_biases(config.flag("attention_bias"), config.flag("attention_bias"), model);
  if (config.flag("mlp_bias")) model.other_parameters += 2 * model.feed_forward + model.hidden;
}

/// GPT-2's layer: layer norms, a plain block, and biases throughout.
void read_gpt(Config& config, ModelShape& model) {
  model.feed_forward =
      config.find({"intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size"}).value_or(4 * model.hidden);
  model.other_parameters = 5 * model.hidden + model.feed_forward;
  add_attention_biases(true, true, model);
}

/// Turns the block that was read into that of the dense layers.
template <typename HasExperts>
void set_experts(Config& config, ModelShape& model, double experts, double width, HasExperts has_experts) {
  const Config::Names chosen = {"num_experts_per_tok", "experts_per_token", "moe_k", "moe_top_k"};
  const std::optional<int> per_token = config.find(chosen);
  const auto kinds = config.words("mlp_layer_types");
  if (experts == 0) return;
  model.experts = experts;
  model.experts_per_token = per_token.value_or(std::min(experts, 2.0));
  if (model.experts_per_token > experts)
    config.fail(chosen[0], "a token cannot use more experts than a layer has");
  model.dense_feed_forward = std::exchange(model.feed_forward, width);
  for (int layer = 0; layer < model.layers; ++layer) {
    if (kinds && layer < std::ssize(*kinds) ? (*kinds)[layer] == "dense" : !has_experts(layer))
      model.dense_layers.push_back(layer);
  }
}

bool in_every_layer(int /*layer*/) { return true; }

int expert_count(Config& config) {
  return config.number({"num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts"}, 0);
}

void read_mistral(Config& config, ModelShape& model) {
  read_llama(config, model);
  set_window(config, model, 1);
}

void read_mixtral(Config& config, ModelShape& model) {
  read_mistral(config, model);
  set_experts(config, model, expert_count(config), model.feed_forward, in_every_layer);
}

void read_llama4(Config& config, ModelShape& model) {
  read_llama(config, model);
  const double width = std::exchange(model.feed_forward, config.number({"intermediate_size_mlp"}));
  const auto listed = config.numbers("moe_layers");
  const int step = config.number({"interleave_moe_layer_step"});
  set_experts(config, model, expert_count(config), width, [&](int layer) {
    return listed ? std::ranges::count(*listed, layer) > 0 : (layer + 1) % step == 0;
  });
  model.shared_feed_forward = width;
  model.window = config.find({"attention_chunk_size"}).value_or(0);
  model.window_share = 0.75;
}

void read_qwen1(Config& config, ModelShape& model) {
  read_llama(config, model);
  model.feed_forward = std::ceil(model.feed_forward / 2);  // It counts the gate's width too.
  add_attention_biases(true, false, model);
}

void read_qwen(Config& config, ModelShape& model) {
  read_llama(config, model);
  add_attention_biases(config.flag("qkv_bias"), false, model);
  const double full = std::min<double>(config.find({"max_window_layers"}, 0).value_or(0), model.layers);
  set_window(config, model, config.flag("use_sliding_window") ? 1 - full / model.layers : 0);
}

void read_qwen_experts(Config& config, ModelShape& model) {
  read_qwen(config, model);
  const std::vector<int> dense = config.numbers("mlp_only_layers").value_or(std::vector<int>{});
  const int step = config.find({"decoder_sparse_step"}).value_or(1);
  set_experts(config, model, expert_count(config), config.number({"moe_intermediate_size"}),
              [&](int layer) { return std::ranges::count(dense, layer) == 0 && (layer + 1) % step == 0; });
  model.shared_feed_forward = config.find({"shared_expert_intermediate_size"}, 0).value_or(0);
}

void read_latent_attention(Config& config, ModelShape& model) {
  config.pass_over({"qk_head_dim", "indexer_types"});
  model.key_rank = config.find({"kv_lora_rank"}).value_or(0);
  if (model.key_rank == 0) return;
  model.query_rank = config.find({"q_lora_rank"}, 0).value_or(0);
  model.rotary_width = config.number({"qk_rope_head_dim"}, 0);
  model.head_width = model.rotary_width + config.number({"qk_nope_head_dim"});
  model.value_width = config.number({"v_head_dim"});
  model.other_parameters += model.key_rank + model.query_rank;
  // Sparse attention has a small one of its own, which chooses the keys.
  if (const auto heads = config.find({"index_n_heads"})) {
    const double width = config.number({"index_head_dim"});
    model.other_parameters += *heads * (model.query_rank * width + model.hidden) + model.hidden * width;
  }
}

/// DeepSeek's first mixture had plain attention and could do without shared experts, so those have no
/// default.
void read_deepseek(Config& config, ModelShape& model) {
  read_llama(config, model);
  read_latent_attention(config, model);
  const int first = config.find({"first_k_dense_replace"}, 0).value_or(0);
  const int step = config.find({"moe_layer_freq"}).value_or(1);
  const double width = config.number({"moe_intermediate_size"});
  set_experts(config, model, expert_count(config), width,
              [&](int layer) { return layer >= first && layer % step == 0; });
  model.shared_feed_forward = width * config.find({"n_shared_experts"}, 0).value_or(0);
}

void read_ernie_experts(Config& config, ModelShape& model) {
  read_llama(config, model);
  const int first = config.number({"moe_layer_start_index"}, 0);
  const int last = config.number({"moe_layer_end_index"}, -1);
  const int step = config.number({"moe_layer_interval"});
  const double width = config.number({"moe_intermediate_size"});
  set_experts(config, model, expert_count(config), width, [&](int layer) {
    return (layer + 1) % step == 0 && layer >= first && (last < 0 || layer <= last);
  });
  model.shared_feed_forward = width * config.number({"moe_num_shared_experts"}, 0);
}

/// Every `sliding_window_pattern`th layer attends to everything.
void read_gemma(Config& config, ModelShape& model) {
  read_llama(config, model);
  model.other_parameters += 2 * model.hidden;
  set_window(config, model, 1 - 1.0 / config.number({"sliding_window_pattern", "_sliding_window_pattern"}));
}

void read_chatglm(Config& config, ModelShape& model) {
  read_llama(config, model);
  const std::optional<int> groups = config.find({"multi_query_group_num"});
  if (config.flag("multi_query_attention")) model.key_heads = groups.value_or(1);
  add_attention_biases(config.flag("add_qkv_bias"), false, model);
}

void read_gpt_oss(Config& config, ModelShape& model) {
  read_mixtral(config, model);
  model.other_parameters += model.experts * (2 * model.feed_forward + model.hidden + 1);
  model.window_share = 0.5;
}

void read_falcon(Config& config, ModelShape& model) {
  const double given = config.find({"num_kv_heads", "n_head_kv"}).value_or(model.heads);
  const bool has_one = config.flag("multi_query");
  model.key_heads = config.flag("new_decoder_architecture") ? given : has_one ? 1 : model.heads;
  read_gpt(config, model);
  if (!config.flag("bias")) model.other_parameters = 3 * model.hidden;
}

void read_dbrx(Config& config, ModelShape& model) {
  Config attention = config.section("attn_config");
  Config block = config.section("ffn_config");
  block.add_defaults(R"({"ffn_hidden_size": 3584, "moe_num_experts": 4, "moe_top_k": 1})");
  model.key_heads = attention.find({"kv_n_heads"}).value_or(1);
  read_llama(block, model);
  set_experts(block, model, expert_count(block), model.feed_forward, in_every_layer);
  attention.refuse_unknown_structure();
  block.refuse_unknown_structure();
}

/// It learns a vector for each position.
void read_gpt2(Config& config, ModelShape& model) {
  model.key_heads = config.flag("multi_query") ? 1 : model.heads;
  read_gpt(config, model);
  model.positions = model.sequence;
  if (config.find({"word_embed_proj_dim"}).value_or(model.hidden) != model.hidden)
    config.refuse("word_embed_proj_dim", "embeddings of another width than the layers' are not modelled");
}

void read_bert(Config& config, ModelShape& model) {
  read_gpt2(config, model);
  model.family = ModelShape::Family::encoder;
  model.other_parameters += std::round(model.hidden * model.hidden / model.layers);  // The head's own layer.
}

void read_mpt(Config& config, ModelShape& model) {
  model.feed_forward = model.hidden * config.number({"expansion_ratio"});
  model.other_parameters = 2 * model.hidden;
  if (config.section("attn_config").word("attn_type").value_or("multihead_attention") !=
      "multihead_attention")
    config.refuse("attn_type", "this 'attn_type' is not modelled for MPT");
}

std::string object_of(const std::string& members) { return "{" + members + "}"; }

}  // namespace

const std::vector<ModelFamily>& model_families() {
  static const std::string tied = R"("tie_word_embeddings": true)";
  static const std::string seven_billion =
      R"("num_hidden_layers": 32, "hidden_size": 4096, "num_attention_heads": 32, "vocab_size": 32000, )";
  static const std::string mistral = seven_billion + R"("intermediate_size": 14336, "num_key_value_heads": 8,
      "max_position_embeddings": 131072, )";
  static const std::string qwen = seven_billion + R"("vocab_size": 151936, "intermediate_size": 22016,
      "num_key_value_heads": 32, "max_position_embeddings": 32768, "max_window_layers": 28, )";
  static const std::string gemma2 = tied + R"(, "num_hidden_layers": 26, "hidden_size": 2304, "head_dim": 256,
      "num_attention_heads": 8, "num_key_value_heads": 4, "intermediate_size": 9216, "sliding_window": 4096, )";
  static const std::vector<ModelFamily> families = {
      {{"llama"},
       read_llama,
       object_of(seven_billion + R"("intermediate_size": 11008, "max_position_embeddings": 2048)")},
      {{"llama4_text"},
       read_llama4,
       R"({"num_hidden_layers": 48, "hidden_size": 5120, "num_attention_heads": 40,
          "num_key_value_heads": 8, "head_dim": 128, "vocab_size": 202048, "max_position_embeddings": 131072,
          "intermediate_size": 8192, "intermediate_size_mlp": 16384, "num_local_experts": 16,
          "num_experts_per_tok": 1, "interleave_moe_layer_step": 1, "attention_chunk_size": 8192})"},
      {{"mistral", "ministral"}, read_mistral, object_of(mistral + R"("sliding_window": 4096)")},
      {{"ministral3"}, read_mistral, R"({"num_key_value_heads": 8, "head_dim": 128})"},
      {{"mixtral"}, read_mixtral, object_of(mistral + R"("num_local_experts": 8, "num_experts_per_tok": 2)")},
      {{"qwen"}, read_qwen1},
      {{"qwen2"}, read_qwen, object_of(qwen + R"("qkv_bias": true)")},
      {{"qwen3"}, read_qwen, object_of(qwen + R"("head_dim": 128)")},
      {{"qwen2_moe"},
       read_qwen_experts,
       R"({"num_key_value_heads": 16, "qkv_bias": true, "num_experts_per_tok": 4,
          "shared_expert_intermediate_size": 5632})"},
      {{"qwen3_moe"}, read_qwen_experts, R"({"num_key_value_heads": 4, "num_experts_per_tok": 8})"},
      {{"deepseek", "deepseek_v2"}, read_deepseek},
      {{"deepseek_v3", "deepseek_v32", "kimi_k2", "glm_moe_dsa"},
       read_deepseek,
       R"({"first_k_dense_replace": 3, "num_experts_per_tok": 8, "q_lora_rank": 1536})"},
      {{"glm4_moe", "glm4_moe_lite"},
       read_deepseek,
       R"({"first_k_dense_replace": 1, "n_shared_experts": 1, "num_key_value_heads": 8})"},
      {{"glm", "glm4"}, read_llama, R"({"num_key_value_heads": 2, "head_dim": 128, "attention_bias": true})"},
      {{"chatglm"}, read_chatglm},
      {{"gemma"},
       read_llama,
       object_of(tied + R"(, "num_hidden_layers": 28, "hidden_size": 3072, "head_dim": 256,
          "num_attention_heads": 16, "num_key_value_heads": 16, "intermediate_size": 24576, "vocab_size": 256000,
          "max_position_embeddings": 8192)")},
      {{"gemma2"},
       read_gemma,
       object_of(gemma2 +
                 R"("vocab_size": 256000, "max_position_embeddings": 8192, "sliding_window_pattern": 2)")},
      {{"gemma3_text"},
       read_gemma,
       object_of(gemma2 +
                 R"("vocab_size": 262208, "max_position_embeddings": 131072, "sliding_window_pattern": 6)")},
      {{"gpt_oss"}, read_gpt_oss, R"({"num_key_value_heads": 8, "head_dim": 64, "attention_bias": true,
          "num_experts_per_tok": 4, "sliding_window": 128})"},
      {{"ernie4_5"}, read_llama, object_of(tied + R"(, "num_key_value_heads": 2, "head_dim": 128)")},
      {{"ernie4_5_moe"}, read_ernie_experts, object_of(tied + R"(, "num_key_value_heads": 4, "moe_k": 6,
          "moe_num_shared_experts": 2, "moe_layer_start_index": 1, "moe_layer_end_index": -1,
          "moe_layer_interval": 1)")},
      {{"phi3", "olmo", "olmo2", "granite"}, read_mistral},
      {{"olmoe", "granitemoe"}, read_mixtral},
      {{"falcon"},
       read_falcon,
       object_of(tied + R"(, "multi_query": true, "max_position_embeddings": 2048)")},
      {{"dbrx"}, read_dbrx},
      {{"gpt2", "opt"}, read_gpt2, object_of(tied)},
      {{"gpt_bigcode"}, read_gpt2, object_of(tied + R"(, "multi_query": true)")},
      {{"bert", "roberta"}, read_bert, object_of(tied)},
      {{"gpt_neox", "gptj"}, read_gpt},
      {{"bloom"}, read_gpt, object_of(tied)},
      {{"mpt"}, read_mpt, object_of(tied + R"(, "expansion_ratio": 4)")}};
  return families;
}

}  // namespace echelon
