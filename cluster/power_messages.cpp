#include "cluster/power_messages.h"

#include <fmt/core.h>

#include <climits>

#include "base/input_error.h"
#include "sim/report/json.h"
#include "workload/compute/clock_curve.h"

namespace echelon::cluster {
namespace {

using sim::Json;

constexpr int kPowerMessageVersion = 2;

std::string message_of(Json gpus) {
  return sim::to_line({{"version", kPowerMessageVersion}, {"gpus", std::move(gpus)}});
}

template <typename Visit>
void for_each_gpu(const std::string& text, Visit visit) {
  constexpr std::size_t kLongest = 1 << 15;
  if (text.size() > kLongest) throw InputError("it is too long");
  try {
    const Json message = Json::parse(text);
    if (message.at("version") != kPowerMessageVersion) throw InputError("it is of another version");
    for (const Json& gpu : message.at("gpus")) visit(gpu);
  } catch (const Json::exception&) {
    throw InputError("it is malformed");
  }
}

double number_in(const Json& object, const char* key, double least, double most) {
  const double value = object.at(key);
  if (value < least || value > most) throw InputError(fmt::format("its '{}' is out of range", key));
  return value;
}

}  // namespace

std::string serialize(const std::vector<GpuReading>& readings) {
  Json gpus = Json::array();
  for (const GpuReading& one : readings) {
    gpus.push_back({{"gpu", one.gpu},
                    {"watts", one.watts},
                    {"pace", one.pace},
                    {"settable", one.is_settable},
                    {"job", one.job},
                    {"rank", one.rank},
                    {"iteration_s", sim::or_null(one.iteration_seconds)}});
  }
  return message_of(std::move(gpus));
}

std::vector<GpuReading> parse_readings(const std::string& text) {
  std::vector<GpuReading> readings;
  for_each_gpu(text, [&](const Json& one) {
    readings.push_back({one.at("gpu"), number_in(one, "watts", 0, 1e5),
                        number_in(one, "pace", ClockCurve::kLeastClock, 1), one.at("settable"), one.at("job"),
                        static_cast<int>(number_in(one, "rank", 0, INT_MAX))});
    if (!one.at("iteration_s").is_null())
      readings.back().iteration_seconds = number_in(one, "iteration_s", 1e-6, 1e6);
  });
  return readings;
}

std::string serialize(const Paces& paces) {
  Json gpus = Json::array();
  for (const auto& [gpu, own] : paces) gpus.push_back({{"gpu", gpu}, {"job", own.job}, {"pace", own.pace}});
  return message_of(std::move(gpus));
}

Paces parse_paces(const std::string& text) {
  Paces paces;
  for_each_gpu(text, [&](const Json& one) {
    paces[one.at("gpu")] = {one.at("job"), number_in(one, "pace", ClockCurve::kLeastClock, 1)};
  });
  return paces;
}

}  // namespace echelon::cluster
