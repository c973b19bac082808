#include "base/units.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>

#include "base/input_error.h"
#include "base/power_units.h"
#include "base/text.h"

namespace echelon {
namespace {

struct Unit {
  std::string_view name;
  double scale;
};

struct Quantity {
  double number;
  std::string_view unit;
};

std::optional<Quantity> split_quantity(std::string_view text) {
  text = trim(text);
  double number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || !std::isfinite(number) || number < 0) return std::nullopt;
  return Quantity{number, trim(text.substr(stop - text.data()))};
}

/// Removes a leading k, M, G, T or P (binary when an i follows) and returns its factor.
double take_prefix(std::string_view& unit) {
  if (unit.empty()) return 1;
  const std::size_t power = std::string_view("kmgtp").find(lowercase(unit)[0]);
  if (power == std::string_view::npos) return 1;
  const bool binary = unit.size() > 1 && lowercase(unit)[1] == 'i';
  unit.remove_prefix(binary ? 2 : 1);
  return std::pow(binary ? 1024.0 : 1000.0, static_cast<double>(power + 1));
}

std::string in_best_unit(double value, std::span<const Unit> ascending) {
  const Unit* best = ascending.data();
  for (const Unit& unit : ascending) {
    if (std::abs(value) >= unit.scale * 0.99995) best = &unit;
  }
  return fmt::format("{:.4g} {}", value / best->scale, best->name);
}

}  // namespace

Seconds rounded_to_nanoseconds(Seconds time) { return Seconds{std::round(time.count() * 1e9) / 1e9 + 0.0}; }

Bytes parse_bytes(std::string_view text) {
  constexpr double kLargest = 1e15;
  if (auto quantity = split_quantity(text)) {
    const double bytes = quantity->number * take_prefix(quantity->unit);
    const std::string unit = lowercase(quantity->unit);
    if (bytes > kLargest) throw InputError(quote(text) + " is above the limit of 1 PB");
    if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") {
      return Bytes{static_cast<std::uint64_t>(std::llround(bytes))};
    }
  }
  throw InputError(quote(text) + " is not a size; write it like 4MB, 1.5GiB or 4096");
}

BitRate parse_rate(std::string_view text) {
  if (auto quantity = split_quantity(text); quantity && !quantity->unit.empty()) {
    const double count = quantity->number * take_prefix(quantity->unit);
    const std::string unit = lowercase(quantity->unit);
    if (count < 1 || count > 1e18) throw InputError(quote(text) + " is not between 1 bit/s and 1e18 bit/s");
    // Only the letter's case tells bytes from bits, so text all in capitals could mean either.
    if (quantity->unit == "B/S") throw InputError(quote(text) + " is ambiguous; write Gbit/s or GB/s");
    if (quantity->unit == "B/s" || quantity->unit == "Bps") return BitRate{count * 8};
    for (const char* bits : {"", "bps", "b/s", "bit", "bit/s", "bits/s"}) {
      if (unit == bits) return BitRate{count};
    }
  }
  throw InputError(quote(text) + " is not a rate; write it like 100Gbps, 200Mbit/s or 25GB/s");
}

Seconds parse_time(std::string_view text) {
  constexpr double kLongest = 1e8;
  constexpr std::array<Unit, 10> kUnits{{{"ns", 1e-9},
                                         {"us", 1e-6},
                                         {"\u00b5s", 1e-6},
                                         {"\u03bcs", 1e-6},
                                         {"ms", 1e-3},
                                         {"s", 1},
                                         {"sec", 1},
                                         {"min", 60},
                                         {"h", 3600},
                                         {"d", 86400}}};
  if (const auto quantity = split_quantity(text)) {
    if (quantity->number == 0 && quantity->unit.empty()) return Seconds{0};
    for (const Unit& unit : kUnits) {
      if (unit.name != lowercase(quantity->unit)) continue;
      const double seconds = quantity->number * unit.scale;
      if (seconds > kLongest) throw InputError(quote(text) + " is above the limit of 100 million seconds");
      return Seconds{seconds};
    }
  }
  throw InputError(quote(text) + " is not a time; write it with a unit, like 100ms, 2.5s or 10us");
}

double parse_share(std::string_view text, double most) {
  if (const auto quantity = split_quantity(text);
      quantity && (quantity->unit.empty() || quantity->unit == "%")) {
    const double share = quantity->unit.empty() ? quantity->number : quantity->number / 100;
    if (share <= most) return share;
  }
  throw InputError(
      fmt::format("{} is not between 0% and {:g}%; write it like 5% or 0.05", quote(text), most * 100));
}

double parse_ratio(std::string_view text) {
  const std::size_t colon = text.find(':');
  const auto left = split_quantity(text.substr(0, colon));
  const auto right = split_quantity(colon == std::string_view::npos ? "1" : text.substr(colon + 1));
  if (left && right && left->unit.empty() && right->unit.empty() && right->number > 0) {
    const double ratio = left->number / right->number;
    if (ratio >= 0.01 && ratio <= 1000) return ratio;
  }
  throw InputError(quote(text) + " is not a ratio from 0.01 to 1000; write it like 4 or 4:1");
}

double parse_watts(std::string_view text) {
  if (auto quantity = split_quantity(text)) {
    const double watts = quantity->number * take_prefix(quantity->unit);
    if (lowercase(quantity->unit) == "w" && watts > 0 && watts <= 1e10) return watts;
  }
  throw InputError(quote(text) + " is not a power up to 10 GW; write it like 400W or 5.5kW");
}

double parse_celsius(std::string_view text) {
  const bool is_negative = trim(text).starts_with('-');
  if (const auto quantity = split_quantity(trim(text).substr(is_negative ? 1 : 0))) {
    const std::string unit = lowercase(quantity->unit);
    if ((unit.empty() || unit == "c" || unit == "\u00b0c") && quantity->number <= (is_negative ? 50 : 150))
      return is_negative ? -quantity->number : quantity->number;
  }
  throw InputError(quote(text) + " is not a temperature from -50 to 150; write it like 35C");
}

std::string watts_text(double watts) {
  constexpr std::array<Unit, 3> kUnits{{{"W", 1}, {"kW", 1e3}, {"MW", 1e6}}};
  return in_best_unit(watts, kUnits);
}

std::string joules_text(double joules) {
  constexpr std::array<Unit, 5> kUnits{{{"mJ", 1e-3}, {"J", 1}, {"kJ", 1e3}, {"MJ", 1e6}, {"GJ", 1e9}}};
  return in_best_unit(joules, kUnits);
}

std::string to_string(Bytes size) {
  constexpr std::array<Unit, 5> kUnits{{{"B", 1}, {"kB", 1e3}, {"MB", 1e6}, {"GB", 1e9}, {"TB", 1e12}}};
  return in_best_unit(static_cast<double>(size.count), kUnits);
}

std::string to_string(BitRate rate) {
  constexpr std::array<Unit, 4> kUnits{{{"bit/s", 1}, {"kbit/s", 1e3}, {"Mbit/s", 1e6}, {"Gbit/s", 1e9}}};
  return in_best_unit(rate.bits_per_second, kUnits);
}

std::string to_string(Seconds time) {
  constexpr std::array<Unit, 4> kUnits{{{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}}};
  constexpr std::array<Unit, 2> kLongUnits{{{"h", 3600}, {"d", 86400}}};
  if (time.count() >= 3600) return in_best_unit(time.count(), kLongUnits);
  return std::abs(time.count()) < 0.5e-9 ? "0 s" : in_best_unit(time.count(), kUnits);
}

}  // namespace echelon
