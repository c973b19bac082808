#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace echelon {

/// Something that the user should know about how an input was taken. Code goes by the kind, never the text.
struct Diagnostic {
  enum class Kind : std::uint8_t {
    assumed_links,   ///< Their rates came from the reader's options.
    interpretation,  ///< The input left something open, or was repaired.
    consequence      ///< It was read as written, with an effect that may surprise.
  };

  Kind kind;
  std::string text;
};

class Diagnostics {
 public:
  void add(Diagnostic::Kind kind, std::string text) { all_.push_back({kind, std::move(text)}); }
  void add(const Diagnostics& more) { all_.insert(all_.end(), more.all_.begin(), more.all_.end()); }

  bool has(Diagnostic::Kind kind) const { return std::ranges::count(all_, kind, &Diagnostic::kind) > 0; }
  std::vector<std::string> texts() const {
    std::vector<std::string> texts(all_.size());
    std::ranges::transform(all_, texts.begin(), &Diagnostic::text);
    return texts;
  }

 private:
  std::vector<Diagnostic> all_;
};

}  // namespace echelon
