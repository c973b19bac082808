#pragma once

#include <nlohmann/json.hpp>

namespace echelon::sim {

using Json = nlohmann::ordered_json;

/// One line. Users' names may hold bytes that are not UTF-8.
inline std::string to_line(const Json& object) {
  return object.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace echelon::sim
