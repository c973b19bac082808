#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace echelon {

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);
/// Trimmed, non-empty pieces.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator = ", ");
/// Decimal, or hexadecimal after "0x". Empty unless the whole text is the number.
std::optional<std::int64_t> parse_integer(std::string_view text);
/// A finite decimal number, such as "2.5" or "1e6". Empty unless the whole text is the number.
std::optional<double> parse_number(std::string_view text);
/// A user's text with control characters escaped, safe for a terminal or a log.
std::string printable(std::string_view text);
/// printable(), shortened and in quotes.
std::string quote(std::string_view text);
/// "1 job", "2 jobs", "2 classes".
std::string counted(std::size_t count, std::string_view noun);
/// "did you mean 'x'?" when one choice is close to `typed`, otherwise the first few choices.
std::string suggest(std::string_view typed, const std::vector<std::string>& choices);

}  // namespace echelon
