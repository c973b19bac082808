#pragma once

#include <stdexcept>
#include <string>

namespace echelon {

/// A place in a user's file. Line 0 stands for the file as a whole.
struct SourceLine {
  std::string file;
  int line = 0;
};

/// Something a user typed or stored is wrong. The message gives the place, the cause and a remedy.
class InputError : public std::runtime_error {
 public:
  explicit InputError(const std::string& cause) : std::runtime_error(cause) {}
  InputError(const SourceLine& where, const std::string& cause)
      : std::runtime_error(where.file + (where.line > 0 ? ":" + std::to_string(where.line) : "") + ": " +
                           cause) {}
};

}  // namespace echelon
