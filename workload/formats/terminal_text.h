#pragma once

// What a program printed, as it was saved from a terminal, a log collector or a web page.

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace echelon {

/// Without colour codes, with plain spaces for no-break ones, and with every line ended by a line feed.
std::string plain_text(std::string_view text);

std::vector<std::string_view> words_of(std::string_view line, std::string_view separators = " \t");

constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Calls `visit(line, number)` for each line of a plain text, counting from 1.
template <typename Visitor>
void for_each_line(std::string_view text, Visitor visit) {
  for (int number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    visit(text.substr(0, end), number);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

}  // namespace echelon
