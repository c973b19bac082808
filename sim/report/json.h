#pragma once

#include <nlohmann/json.hpp>
#include <optional>

namespace echelon::sim {

using Json = nlohmann::ordered_json;

inline Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

/// One line. Users' names may hold bytes that are not UTF-8.
inline std::string to_line(const Json& object) {
  return object.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace echelon::sim
