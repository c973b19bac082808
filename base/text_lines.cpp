#include "base/text_lines.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace echelon {

bool TextLines::next() {
  constexpr std::string_view kBlanks = " \t";
  words_.clear();
  for (bool goes_on = true; goes_on && !rest_.empty();) {
    const std::size_t end = std::min(rest_.find_first_of("\r\n"), rest_.size());
    std::string_view line = trim(rest_.substr(0, std::min(end, rest_.substr(0, end).find('#'))));
    rest_.remove_prefix(std::min(end + (rest_.substr(end).starts_with("\r\n") ? 2 : 1), rest_.size()));
    ++where_.line;
    const bool continued = line.ends_with('\\');
    if (continued) line.remove_suffix(1);
    while (!(line = trim(line)).empty())
      line.remove_prefix(words_.emplace_back(line.substr(0, line.find_first_of(kBlanks))).size());
    goes_on = continued || words_.empty();
  }
  return !words_.empty();
}

int TextLines::integer(std::size_t word, const std::string& what, int least, int most) const {
  const auto value = parse_integer(words_.at(word));
  if (!value || *value < least || *value > most)
    fail(fmt::format("{} must be a whole number from {} to {}, not {}", what, least, most,
                     quote(words_[word])));
  return static_cast<int>(*value);
}

double TextLines::number(std::size_t word, const std::string& what, double most) const {
  const auto value = parse_number(words_.at(word));
  if (!value || *value < 0 || *value > most)
    fail(fmt::format("{} must be a number from 0 to {:g}, not {}", what, most, quote(words_[word])));
  return *value;
}

}  // namespace echelon
