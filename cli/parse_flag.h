#pragma once

#include "base/input_error.h"

namespace echelon::cli {

/// Names the flag in the parser's InputError.
template <typename Parser, typename... More>
auto parse_flag(const char* flag, Parser parser, const std::string& text, More... more) {
  try {
    return parser(text, more...);
  } catch (const InputError& error) {
    throw InputError({flag}, error.what());
  }
}

}  // namespace echelon::cli
