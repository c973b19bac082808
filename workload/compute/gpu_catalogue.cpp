#include "workload/compute/gpu_catalogue.h"

#include <algorithm>
#include <tuple>

#include "base/input_file.h"
#include "workload/yaml/yaml_field.h"

namespace echelon {
namespace {

/// How many steps of `like` lead from the GPU to one that the calibration is for.
std::optional<std::ptrdiff_t> distance_to(const GpuCalibration& calibration, const Gpu& gpu) {
  const auto found = std::ranges::find_first_of(gpu.names, calibration.gpus);
  return found != gpu.names.end() ? std::optional(found - gpu.names.begin()) : std::nullopt;
}

}  // namespace

GpuCatalogue::GpuCatalogue(std::filesystem::path folder, Choices choices)
    : folder_(std::move(folder)), choices_(std::move(choices)) {
  if (!choices_.is_afresh) shipped_ = files_in(folder_ / "calibrations");
}

const Gpu& GpuCatalogue::gpu_of(const HostShape& host, const Hardware& hardware) {
  const Reference wanted = choices_.gpu ? Reference{*choices_.gpu, {"--gpu"}}
                                        : hardware.gpu.value_or(host.gpu.value_or(Reference{kAssumed}));
  if (const auto known = gpus_.find(wanted.name); known != gpus_.end()) return known->second;
  std::filesystem::path file;
  try {
    file = locate_file(wanted.name, std::filesystem::path(), {folder_}, "GPU").file;
  } catch (const InputError& error) {
    throw InputError(wanted.where.file.empty() ? SourceLine{folder_} : wanted.where, error.what());
  }
  return gpus_[wanted.name] = read_gpu(file, folder_);
}

std::vector<const GpuCalibration*> GpuCatalogue::calibrations(const Hardware& hardware) {
  std::vector<const GpuCalibration*> found;
  const auto add = [&](const std::string& file) {
    if (!calibrations_.contains(file)) calibrations_.emplace(file, read_gpu_calibration(file));
    found.push_back(&calibrations_.at(file));
  };
  for (const std::string& file : choices_.calibrations) add(file);
  for (const Reference& file : hardware.calibrations) add(file.name);
  for (const std::filesystem::path& file : shipped_) add(file);
  return found;
}

std::optional<TimeConstants> GpuCatalogue::times_for(const Gpu& gpu, const Hardware& hardware,
                                                     const Description& job) {
  const std::vector<const GpuCalibration*> all = calibrations(hardware);
  std::optional<TimeConstants> nearest;
  std::tuple<bool, bool, bool, std::ptrdiff_t> least;
  for (std::size_t index = 0; index < all.size(); ++index) {
    const GpuCalibration& one = *all[index];
    const auto distance = distance_to(one, gpu);
    if (!one.times || !distance) continue;
    const bool is_shipped = index + shipped_.size() >= all.size();
    const std::tuple own{one.precision != job.precision, one.framework != job.framework, is_shipped,
                         *distance};
    if (!nearest || own < least) std::tie(nearest, least) = std::tie(one.times, own);
  }
  return nearest;
}

ClockCurve GpuCatalogue::curve_for(const Gpu& gpu, const Hardware& hardware) {
  for (const GpuCalibration* one : calibrations(hardware)) {
    if (one->curve && distance_to(*one, gpu)) return *one->curve;
  }
  return gpu.curve;
}

}  // namespace echelon
