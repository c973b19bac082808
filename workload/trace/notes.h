#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace echelon {

/// Gathers inferences and repairs, so that each is reported once however many files need it.
class Notes {
 public:
  void say(const std::string& sentence) { entry(sentence); }
  /// Reported as "WHAT: TOTAL." unless the total is zero.
  void count(const std::string& what, std::size_t more = 1) {
    if (more == 0) return;
    std::size_t& total = entry(what);
    total += more;
  }

  void add(const Notes& others) {
    for (const auto& [text, more] : others.entries_) {
      std::size_t& total = entry(text);
      total += more;
    }
  }

  std::vector<std::string> sentences() const {
    std::vector<std::string> sentences;
    sentences.reserve(entries_.size());
    for (const auto& [text, total] : entries_)
      sentences.push_back(total > 0 ? text + ": " + std::to_string(total) + "." : text);
    return sentences;
  }

 private:
  std::size_t& entry(const std::string& text) {
    const auto found = std::find_if(entries_.begin(), entries_.end(),
                                    [&](const auto& entry) { return entry.first == text; });
    return (found != entries_.end() ? *found : entries_.emplace_back(text, 0)).second;
  }

  std::vector<std::pair<std::string, std::size_t>> entries_;
};

}  // namespace echelon
