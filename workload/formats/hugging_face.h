#pragma once

#include <string>

#include "workload/job/model_shape.h"

namespace echelon {

/// Whether the text is meant to be a Hugging Face config.json.
bool is_hugging_face_config(const std::string& text);

/// The language model that it describes. The sequence is its longest context, or 0 if it gives none. Throws
/// InputError for a model_type or a structure that is not known.
ModelShape read_hugging_face_config(const std::string& text, const std::string& file);

}  // namespace echelon
