#pragma once

#include <optional>
#include <string_view>

namespace echelon {

struct KnownFormat {
  std::string_view name;    ///< Completes "the file is ...".
  std::string_view remedy;  ///< For someone who gave it as a topology.
};

/// What a plain text is, if it is one that users mistake for a topology or an nccl-tests log. It goes by
/// a few words, so ask only about a text that could not be read.
std::optional<KnownFormat> known_format_of(std::string_view text);

}  // namespace echelon
