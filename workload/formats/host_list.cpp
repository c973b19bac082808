#include "workload/formats/host_list.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/input_error.h"
#include "base/text.h"

namespace echelon {
namespace {

constexpr std::size_t kLongestName = 255;

void check_count(double count, std::size_t most) {
  if (count > static_cast<double>(most))
    throw InputError("the lists expand to more names than the limit allows");
}

/// From what stands between brackets.
std::vector<std::string> numbers_in(std::string_view ranges, std::size_t most) {
  std::vector<std::string> numbers;
  for (const std::string& range : split(ranges, ',')) {
    const std::size_t dash = range.find('-');
    const std::string from = range.substr(0, dash);
    const std::string to = dash == std::string::npos ? from : range.substr(dash + 1);
    const auto is_number = [](const std::string& text) {
      return !text.empty() && text.size() < 10 && text.find_first_not_of("0123456789") == std::string::npos;
    };
    if (!is_number(from) || !is_number(to) || std::stoi(from) > std::stoi(to))
      throw InputError(quote(range) + " is not a number or a rising range; write it like n[01-16,20]");
    check_count(static_cast<double>(numbers.size()) + std::stoi(to) - std::stoi(from) + 1, most);
    for (int number = std::stoi(from), last = std::stoi(to); number <= last; ++number)
      numbers.push_back(fmt::format("{:0{}}", number, from.size()));
  }
  if (numbers.empty()) throw InputError("a name has empty brackets");
  return numbers;
}

/// Takes one pattern, and the comma or space after it, off the list.
std::vector<std::string> take_pattern(std::string_view& list, std::size_t most) {
  std::vector<std::string> names(1);
  while (true) {
    const std::size_t stop = std::min(list.find_first_of(", \t[]"), list.size());
    if (names.back().size() + stop > kLongestName)
      throw InputError(fmt::format("a name is longer than {} characters", kLongestName));
    for (std::string& name : names) name += list.substr(0, stop);
    list.remove_prefix(stop);
    if (list.empty() || (list[0] != '[' && list[0] != ']')) break;
    const std::size_t close = list.find(']');
    if (close == 0 || close == std::string_view::npos)
      throw InputError("the brackets do not match at " + quote(list));
    const std::vector<std::string> numbers = numbers_in(list.substr(1, close - 1), most / names.size());
    list.remove_prefix(close + 1);
    std::vector<std::string> longer;
    for (const std::string& name : names) {
      for (const std::string& number : numbers) longer.push_back(name + number);
    }
    names = std::move(longer);
  }
  if (!list.empty()) list.remove_prefix(1);
  return names;
}

}  // namespace

std::vector<std::string> expand_host_list(std::string_view list, std::size_t most) {
  std::vector<std::string> names;
  while (!list.empty()) {
    for (std::string& name : take_pattern(list, most - names.size())) {
      if (!name.empty()) names.push_back(std::move(name));
    }
    check_count(static_cast<double>(names.size()), most);
  }
  return names;
}

}  // namespace echelon
