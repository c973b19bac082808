#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace echelon {

using Seconds = std::chrono::duration<double>;
/// A reading of whatever monotonic clock the caller keeps, or the distance between two readings.
using Nanoseconds = std::chrono::nanoseconds;

struct Bytes {
  std::uint64_t count = 0;
  friend auto operator<=>(Bytes, Bytes) = default;
};

struct BitRate {
  double bits_per_second = 0;
  constexpr double bytes_per_second() const { return bits_per_second / 8; }
};

constexpr Seconds operator/(Bytes size, BitRate rate) {
  return Seconds{static_cast<double>(size.count) / rate.bytes_per_second()};
}

/// Drops the rounding noise of summed times, so that equal ones compare equal.
Seconds rounded_to_nanoseconds(Seconds time);

// Each parser throws InputError with no place; the caller knows where the text stood.

/// "4MB", "4 M", "1GiB" or a bare count. K, M, G, T and P are decimal. At most 1 PB.
Bytes parse_bytes(std::string_view text);
/// "100Gbps", "100G", "100 Gb/s" or "200mbit"; "25GB/s" and "50GiB/s" count bytes.
BitRate parse_rate(std::string_view text);
/// A number and one of ns, us, ms, s, min, h. At most a million seconds.
Seconds parse_time(std::string_view text);
/// "5%" or "0.05", from 0 to `most`.
double parse_share(std::string_view text, double most);
/// "4" or "4:1", from 0.01 to 1000.
double parse_ratio(std::string_view text);

std::string to_string(Bytes size);
std::string to_string(BitRate rate);
std::string to_string(Seconds time);

}  // namespace echelon
