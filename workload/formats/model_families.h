#pragma once

#include "workload/formats/model_config.h"
#include "workload/job/model_shape.h"

namespace echelon {

/// Hugging Face architectures that read their config.json alike.
struct ModelFamily {
  std::vector<std::string> types;
  /// Completes a model that has its layers, widths of attention and vocabulary.
  void (*read)(ModelConfig&, ModelShape&);
  /// What its class takes an absent key for, as a JSON object. Sizes are listed only for classes whose
  /// configs leave them out, as happens inside a multimodal model's.
  std::string defaults = "{}";
};

const std::vector<ModelFamily>& model_families();

}  // namespace echelon
