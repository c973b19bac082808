#pragma once

// Power is in watts, energy in joules, and temperature in degrees Celsius.

#include <string>
#include <string_view>

namespace echelon {

// Each parser throws InputError with no place.

/// "400W", "5.5 kW" or "1MW". At most 10 GW.
double parse_watts(std::string_view text);
/// "35", "35C" or "35 °C", from -50 to 150.
double parse_celsius(std::string_view text);

std::string watts_text(double watts);
std::string joules_text(double joules);

}  // namespace echelon
