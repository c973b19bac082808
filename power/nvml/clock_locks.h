#pragma once

#include <filesystem>
#include <map>
#include <set>

#include "base/daemon.h"
#include "power/nvml/nvml.h"

namespace echelon {

/// The limits that this process has put on GPUs' clocks. A file lists their UUIDs before they are touched, so
/// that the next process releases them if this one is killed. No other GPU is ever touched.
class ClockLocks {
 public:
  /// Throws InputError if the file cannot be written.
  ClockLocks(const Nvml& nvml, std::filesystem::path file);
  ClockLocks(const ClockLocks&) = delete;
  ~ClockLocks() { hold({}); }

  /// By GPU, shares of the highest clock. Those that are not listed are released.
  void hold(const std::map<int, double>& paces);
  bool has_refused(int gpu) const { return refused_.contains(gpu); }

 private:
  void load();
  void save() const;
  void limit(int gpu, unsigned mhz);

  const Nvml& nvml_;
  std::filesystem::path file_;
  std::map<int, unsigned> held_;  // In MHz.
  std::set<int> refused_;
  StatusLog status_;
};

}  // namespace echelon
