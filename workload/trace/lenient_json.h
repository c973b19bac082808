#pragma once

// Reading JSON in one pass, where a value of the wrong type counts as empty.

#include <simdjson.h>

#include <optional>

#include "base/text.h"

namespace echelon::lenient_json {

using Value = simdjson::ondemand::value;
using JsonType = simdjson::ondemand::json_type;

/// Calls `visit(key, value)`. Anything but an object has no members.
template <typename Visitor>
void for_members(Value object, Visitor visit) {
  if (object.type() != JsonType::object) return;
  for (simdjson::ondemand::field member : object.get_object()) {
    const simdjson::ondemand::raw_json_string key = member.key();
    const char* end = key.raw();
    while (*end != '"') ++end;  // No key that matters has an escape.
    visit(std::string_view(key.raw(), end - key.raw()), member.value());
  }
}

template <typename Visitor>
void for_items(Value array, Visitor visit) {
  if (array.type() != JsonType::array) return;
  for (Value item : array.get_array()) visit(item);
}

/// Text with no escape is used where it stands, which saves copying nearly all of it.
inline std::string_view text_of(Value value) {
  if (value.type() != JsonType::string) return "";
  const std::string_view token = value.raw_json_token();
  if (token.find('\\') != std::string_view::npos) return value.get_string().value();
  const std::string_view text = token.substr(1, token.rfind('"') - 1);
  value.get_raw_json_string().value();
  return text;
}

/// Some versions print numbers into strings, and a stream as "stream 7".
inline std::optional<double> number_of(Value value) {
  if (value.type() == JsonType::number) return value.get_double().value();
  const std::string_view text = text_of(value);
  if (const auto number = parse_integer(text.substr(text.rfind(' ') + 1)))
    return static_cast<double>(*number);
  return std::nullopt;
}

}  // namespace echelon::lenient_json
