#include "scheduler/messages/directive.h"

#include <fmt/core.h>

#include <boost/crc.hpp>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/input_error.h"
#include "base/text.h"
#include "scheduler/plan/plan.h"

namespace echelon {
namespace {

constexpr std::string_view kDirectiveFormat = "echelon-directive";
constexpr std::size_t kLongestDirective = 4096;
constexpr double kLeastWeight = 0.05;
constexpr double kLeastPace = 1e6;

std::string checksum_of(std::string_view line) {
  boost::crc_32_type sum;
  sum.process_bytes(line.data(), line.size());
  return fmt::format("{:08x}", sum.checksum());
}

double number_in(const nlohmann::json& record, const std::string& key, double least, double most) {
  const auto found = record.find(key);
  if (found == record.end() || !found->is_number() || *found < least || *found > most)
    throw InputError(fmt::format("'{}' must be a number from {} to {}", key, least, most));
  return *found;
}

std::string class_key(std::size_t role) { return fmt::format("{}_class", name_of(static_cast<Role>(role))); }
std::string haste_key(std::size_t quarter) { return fmt::format("haste_in_quarter_{}", quarter + 1); }

}  // namespace

std::string serialize(const Directive& directive) {
  nlohmann::json record = {{"format", kDirectiveFormat},
                           {"version", Directive::kVersion},
                           {"job", directive.job},
                           {"classes", directive.traffic_classes},
                           {"weight", directive.weight},
                           {"pace_bits_per_s", directive.pace.bits_per_second},
                           {"period_s", directive.cycle.period.count()},
                           {"phase_s", directive.cycle.phase.count()},
                           {"silence_s", directive.silence.count()},
                           {"expires_s", directive.expires.count()}};
  for (std::size_t role = 0; role < directive.classes.size(); ++role)
    record[class_key(role)] = directive.classes[role];
  for (std::size_t quarter = 1; quarter < directive.haste.size(); ++quarter) {
    if (directive.haste[quarter] > 0) record[haste_key(quarter)] = directive.haste[quarter];
  }
  const std::string line = record.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return line + "\n" + checksum_of(line) + "\n";
}

Directive parse_directive(std::string_view text) {
  if (text.size() > kLongestDirective) throw InputError("it is longer than the limit of 4 KiB");
  const std::size_t end = std::min(text.find('\n'), text.size());
  const std::string_view line = trim(text.substr(0, end));
  if (trim(text.substr(end)) != checksum_of(line))
    throw InputError("it is corrupt: the checksum does not match");
  const auto record = nlohmann::json::parse(line, nullptr, false);
  if (!record.is_object() || !record.contains("format") || record["format"] != kDirectiveFormat ||
      !record.contains("job") || !record["job"].is_string())
    throw InputError("it is not a directive");
  if (const double version = number_in(record, "version", 1, 1e9); version != Directive::kVersion) {
    throw InputError(fmt::format("it has format version {}, and this release reads {}; upgrade Echelon",
                                 version, Directive::kVersion));
  }
  Directive directive{record["job"], static_cast<int>(number_in(record, "classes", 1, kMostTrafficClasses))};
  for (std::size_t role = 0; role < directive.classes.size(); ++role)
    directive.classes[role] =
        static_cast<int>(number_in(record, class_key(role), 0, directive.traffic_classes - 1));
  for (std::size_t quarter = 1; quarter < directive.haste.size(); ++quarter) {
    if (const std::string key = haste_key(quarter); record.contains(key))
      directive.haste[quarter] = static_cast<int>(number_in(record, key, 0, directive.class_of(Role::bulk)));
  }
  directive.weight = number_in(record, "weight", kLeastWeight, 1);
  directive.pace = {number_in(record, "pace_bits_per_s", directive.is_paced() ? kLeastPace : 0, 1e15)};
  const double period = number_in(record, "period_s", 0, TimeSlots::kLongestPeriod.count());
  directive.cycle = {Seconds{period}, Seconds{number_in(record, "phase_s", 0, period)}};
  directive.silence = Seconds{number_in(record, "silence_s", 0, period)};
  directive.expires = Seconds{number_in(record, "expires_s", 0, 1e11)};
  return directive;
}

std::string describe(const Directive& directive) {
  std::vector<std::string> parts;
  if (directive.traffic_classes > 1) {
    parts.push_back(fmt::format("classes {}, {} and {} of {} for blocking, gather and bulk traffic",
                                directive.class_of(Role::blocking), directive.class_of(Role::gather),
                                directive.class_of(Role::bulk), directive.traffic_classes));
  }
  if (directive.hastens())
    parts.push_back(fmt::format("bulk ends an iteration in class {}", directive.class_of(Role::bulk, 3)));
  if (directive.is_paced()) parts.push_back("paced at " + to_string(directive.pace));
  if (directive.takes_turns()) parts.push_back("taking turns every " + to_string(directive.cycle.period));
  return parts.empty() ? "no classes, pace or turns" : join(parts, "; ");
}

}  // namespace echelon
