#pragma once

#include <cstdint>
#include <string_view>

namespace echelon {

/// Scrambles two numbers into one, alike on every platform. Seeded draws that are made from what they
/// are for, and not from a sequence, stay the same when events change their order.
constexpr std::uint64_t mix(std::uint64_t seed, std::uint64_t value) {
  std::uint64_t bits = seed * 0x9e3779b97f4a7c15 + value + 0x632be59bd9b4e019;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

constexpr std::uint64_t hash_of(std::string_view text) {
  std::uint64_t hash = 0;
  for (const char letter : text) hash = mix(hash, static_cast<unsigned char>(letter));
  return hash;
}

/// In [0, 1).
constexpr double uniform_from(std::uint64_t bits) { return static_cast<double>(bits >> 11) * 0x1p-53; }

/// Close to a standard normal draw, and never beyond 3.5: the sum of four uniform ones.
constexpr double bell_from(std::uint64_t bits) {
  const auto sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
  return (static_cast<double>(sum) / 0xffff - 2) * 1.7320508075688772;
}

}  // namespace echelon
