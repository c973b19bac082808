#include "workload/formats/terminal_text.h"

namespace echelon {

std::string plain_text(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    const char next = at + 1 < text.size() ? text[at + 1] : '\0';
    if (letter == '\x1b' && next == '[') {
      at = std::min(text.find_first_not_of("0123456789;:?", at + 2), text.size());
    } else if (letter == '\xc2' && next == '\xa0') {
      plain += ' ';
      ++at;
    } else if (letter != '\r') {
      plain += letter;
    } else if (next != '\n' && next != '\r') {
      plain += '\n';
    }
  }
  return plain;
}

std::vector<std::string_view> words_of(std::string_view line, std::string_view separators) {
  std::vector<std::string_view> words;
  for (std::size_t from = line.find_first_not_of(separators); from != std::string_view::npos;) {
    const std::size_t end = std::min(line.find_first_of(separators, from), line.size());
    words.push_back(line.substr(from, end - from));
    from = line.find_first_not_of(separators, end);
  }
  return words;
}

}  // namespace echelon
