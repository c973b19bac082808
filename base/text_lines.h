#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/input_error.h"

namespace echelon {

/// Walks a line-based file as words. Blank lines and # comments are passed over; lines may end in any of
/// the three ways, or go on after a backslash. Errors name the file and the current line.
class TextLines {
 public:
  /// The text must outlive the object.
  TextLines(std::string_view text, std::string file) : rest_(text), where_{std::move(file)} {}

  /// False at the end of the file.
  bool next();
  const std::vector<std::string_view>& words() const { return words_; }
  const SourceLine& where() const { return where_; }
  [[noreturn]] void fail(const std::string& cause) const { throw InputError(where_, cause); }

  /// `what` names the word in an error.
  int integer(std::size_t word, const std::string& what, int least, int most) const;
  double number(std::size_t word, const std::string& what, double most) const;

  /// Gives this line's place to the parser's InputError.
  template <typename Parser>
  auto parsed(std::size_t word, Parser parser) const {
    try {
      return parser(words_.at(word));
    } catch (const InputError& error) {
      fail(error.what());
    }
  }

 private:
  std::string_view rest_;
  SourceLine where_;
  std::vector<std::string_view> words_;
};

}  // namespace echelon
