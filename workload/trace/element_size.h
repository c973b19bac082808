#pragma once

#include <optional>
#include <string_view>
#include <utility>

namespace echelon {

/// The bytes in a tensor's element, for a type as PyTorch or C++ spells it. Absent for anything else.
inline std::optional<int> element_size(std::string_view type) {
  constexpr std::pair<std::string_view, int> kSizes[] = {{"float", 4},
                                                         {"Float", 4},
                                                         {"Half", 2},
                                                         {"BFloat16", 2},
                                                         {"double", 8},
                                                         {"Double", 8},
                                                         {"long", 8},
                                                         {"long int", 8},
                                                         {"long long", 8},
                                                         {"Long", 8},
                                                         {"UInt64", 8},
                                                         {"unsigned long", 8},
                                                         {"long unsigned int", 8},
                                                         {"int", 4},
                                                         {"Int", 4},
                                                         {"UInt32", 4},
                                                         {"unsigned int", 4},
                                                         {"short", 2},
                                                         {"short int", 2},
                                                         {"Short", 2},
                                                         {"UInt16", 2},
                                                         {"signed char", 1},
                                                         {"unsigned char", 1},
                                                         {"Char", 1},
                                                         {"Byte", 1},
                                                         {"bool", 1},
                                                         {"Bool", 1},
                                                         {"ComplexFloat", 8},
                                                         {"complex<float>", 8},
                                                         {"ComplexDouble", 16},
                                                         {"complex<double>", 16}};
  if (type.starts_with("c10::")) type.remove_prefix(5);
  if (type.starts_with("Float8")) return 1;
  for (const auto& [name, size] : kSizes) {
    if (type == name) return size;
  }
  return std::nullopt;
}

}  // namespace echelon
