#pragma once

#include <optional>
#include <string>
#include <vector>

namespace echelon {

/// The host's GPUs, through the driver's libnvidia-ml.so.1. A reading that fails is absent. Thread-safe.
class Nvml {
 public:
  using Reading = std::optional<double>;

  struct Metric {
    const char* name;
    Reading (*read)(const Nvml& nvml, void* device);
  };

  /// Throws InputError where there is no driver or no GPU.
  Nvml();
  Nvml(const Nvml&) = delete;
  ~Nvml();

  int count() const { return static_cast<int>(devices_.size()); }
  /// By number. That of a GPU that does not answer is empty.
  const std::vector<std::string>& uuids() const { return uuids_; }
  std::optional<int> number_of(const std::string& uuid) const;
  /// The ids of those that compute on it.
  std::vector<unsigned> processes(int gpu) const;
  /// What `echelon telemetry` records.
  static const std::vector<Metric>& metrics();
  Reading read(const Metric& metric, int gpu) const { return metric.read(*this, devices_[gpu]); }
  Reading watts(int gpu) const;
  Reading highest_clock_mhz(int gpu) const;

  /// Each returns NVML's complaint, or nothing.
  std::optional<std::string> limit_clock(int gpu, unsigned mhz) const;
  std::optional<std::string> release_clock(int gpu) const;

 private:
  template <typename... Arguments>
  int call(const char* function, Arguments... arguments) const;
  template <typename... Arguments>
  Reading number(const char* function, Arguments... arguments) const;
  Reading field(void* device, unsigned id, unsigned scope = 0) const;
  Reading utilisation(void* device, std::size_t which) const;
  std::optional<std::string> complaint(int status) const;

  void* library_;
  std::vector<void*> devices_;
  std::vector<std::string> uuids_;
};

}  // namespace echelon
