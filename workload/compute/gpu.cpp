#include "workload/compute/gpu.h"

#include "base/text.h"
#include "workload/yaml/yaml_field.h"

namespace echelon {
namespace {

/// A GPU that is like another may leave out any key.
class GpuFields {
 public:
  GpuFields(YamlField field, bool needs_all, const std::vector<std::string>& keys)
      : field_(std::move(field)), needs_all_(needs_all) {
    field_.allow_keys(keys);
  }

  std::optional<YamlField> operator[](const std::string& key) const {
    return needs_all_ ? field_[key] : field_.find(key);
  }

 private:
  YamlField field_;
  bool needs_all_;
};

void read_rates(const YamlField& field, Gpu& gpu) {
  field.allow_keys(kPrecisionNames);
  for (std::size_t index = 0; index < gpu.flops.size(); ++index) {
    if (const auto rate = field.find(kPrecisionNames[index]))
      gpu.flops.at(index) = 1e12 * rate->number(1e-3, 1e6);
  }
  if (gpu.flops[0] == 0) field.fail("'tflops' needs 'fp32'");
}

void read_power(const YamlField& field, bool needs_all, Gpu& gpu) {
  const GpuFields power(field, needs_all, {"limit", "base", "compute", "memory"});
  if (const auto limit = power["limit"]) gpu.limit = limit->watts();
  if (const auto base = power["base"]) gpu.curve.base = base->watts();
  if (const auto compute = power["compute"]) gpu.compute_watts = compute->watts();
  if (const auto memory = power["memory"]) gpu.memory_watts = memory->watts();
  if (gpu.curve.base >= gpu.limit) field.fail("'base' must be below 'limit'");
}

void read_heat(const GpuFields& heat, Gpu& gpu) {
  if (const auto throttle = heat["throttle"]) gpu.throttles_at = throttle->celsius();
  if (const auto resistance = heat["kelvin_per_watt"]) gpu.kelvin_per_watt = resistance->number(1e-4, 10);
  if (const auto time = heat["time_constant"]) gpu.time_constant = std::max(time->time(), Seconds{1e-3});
}

}  // namespace

double Gpu::peak(Precision precision) const {
  auto index = static_cast<std::size_t>(precision);
  while (flops.at(index) == 0) --index;
  return flops.at(index);
}

Gpu read_gpu(const std::filesystem::path& file, const std::filesystem::path& folder) {
  std::vector<YamlField> chain{YamlField::load(file)};
  while (const auto like = chain.back().find("like")) {
    if (chain.size() == 8) like->fail("'like' goes more than 8 files deep, or in a circle");
    chain.push_back(YamlField::load(locate_file(*like, {folder}, "GPU").file));
  }
  Gpu gpu;
  for (auto root = chain.rbegin(); root != chain.rend(); ++root) {
    check_format_version(*root);
    const bool needs_all = gpu.names.empty();
    const GpuFields own(
        *root, needs_all,
        {"version", "like", "tflops", "memory", "bandwidth", "clock_mhz", "attention", "power", "heat"});
    gpu.names.insert(gpu.names.begin(), lowercase(std::filesystem::path(root->where().file).stem().string()));
    if (const auto rates = own["tflops"]) read_rates(*rates, gpu);
    if (const auto memory = own["memory"]) gpu.memory = memory->bytes();
    if (const auto bandwidth = own["bandwidth"]) gpu.bandwidth = bandwidth->rate();
    if (const auto clock = own["clock_mhz"]) gpu.clock_mhz = clock->number(1, 1e5);
    if (const auto attention = root->find("attention"))
      gpu.usually_has_flash_attention = attention->choice({"standard", "flash"}) == 1;
    if (const auto power = own["power"]) read_power(*power, needs_all, gpu);
    if (const auto heat = own["heat"])
      read_heat({*heat, needs_all, {"throttle", "kelvin_per_watt", "time_constant"}}, gpu);
  }
  return gpu;
}

}  // namespace echelon
