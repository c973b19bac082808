#include "workload/compute/gpu_calibration.h"

#include <fmt/core.h>

#include "base/text.h"
#include "workload/yaml/yaml_field.h"

namespace echelon {
namespace {

template <typename Owner, std::size_t Count>
Owner read_constants(const YamlField& field, const std::array<Constant<Owner>, Count>& constants) {
  std::vector<std::string> keys;
  keys.reserve(Count);
  for (const auto& constant : constants) keys.emplace_back(constant.key);
  field.allow_keys(keys);
  Owner owner;
  for (const auto& [key, member, least, most] : constants) {
    if (field.find(key) || owner.*member == 0) owner.*member = field[key].number(least, most);
  }
  return owner;
}

template <typename Owner, std::size_t Count>
std::string constants_text(const Owner& owner, const std::array<Constant<Owner>, Count>& constants) {
  std::string text;
  for (const auto& constant : constants)
    text += fmt::format("  {}: {:.4g}\n", constant.key, owner.*constant.member);
  return text;
}

}  // namespace

GpuCalibration read_gpu_calibration(const std::filesystem::path& file) {
  const YamlField root = YamlField::load(file);
  check_format_version(root);
  root.allow_keys({"version", "gpus", "framework", "precision", "times", "curve"});
  GpuCalibration calibration;
  for (const YamlField& name : root["gpus"].items()) calibration.gpus.push_back(lowercase(name.text()));
  if (const auto curve = root.find("curve")) calibration.curve = read_constants(*curve, kCurveConstants);
  if (calibration.curve && !root.find("times")) return calibration;
  calibration.times = read_constants(root["times"], kTimeConstants);
  calibration.framework = lowercase(root["framework"].text());
  calibration.precision = Precision(root["precision"].choice(kPrecisionNames));
  return calibration;
}

std::string calibration_as_yaml(const GpuCalibration& calibration) {
  std::vector<std::string> names;
  names.reserve(calibration.gpus.size());
  for (const std::string& name : calibration.gpus) names.push_back(yaml_string(name));
  std::string text = fmt::format("version: 1\ngpus: [{}]\n", join(names));
  if (calibration.times) {
    text += fmt::format("framework: {}\nprecision: {}\ntimes:\n{}", yaml_string(calibration.framework),
                        kPrecisionNames.at(static_cast<std::size_t>(calibration.precision)),
                        constants_text(*calibration.times, kTimeConstants));
  }
  return text + (calibration.curve ? "curve:\n" + constants_text(*calibration.curve, kCurveConstants) : "");
}

}  // namespace echelon
