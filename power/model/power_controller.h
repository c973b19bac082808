#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "power/model/line_fit.h"

namespace echelon::sim {

/// Keeps jobs within a power budget by choosing each one's pace, a share of its GPUs' clocks.
///
/// It learns each job's time and each GPU's power against the pace. Then it plans four blocks of time ahead:
/// each block has a price on power, each deadline a multiplier, and given those every job's best pace has a
/// closed form. The first block's paces are used, and the next step plans again. Reads no clock.
class PowerController {
 public:
  struct Deadline {
    double iterations_left;
    double seconds_left;
  };

  /// What a job did since the last step.
  struct Observed {
    std::uint64_t id;
    double pace;
    double least_pace;
    std::vector<double> watts;  ///< By GPU.
    std::optional<double> iteration_seconds;
    std::optional<Deadline> deadline;
    /// By GPU, if a reading may be from before `pace` came into force.
    std::vector<double> measured_at;
  };

  /// Each job's pace for the next `interval` seconds. A job that is left out is forgotten.
  std::vector<double> step(std::span<const Observed> jobs, double budget, double interval);

 private:
  static constexpr std::size_t kBlocks = 4;

  struct Learned {
    std::vector<LineFit> watts;  // Against the pace, in units of `first_watts`.
    double first_watts = 0;
    LineFit seconds{0.7};  // Against its inverse, likewise.
    double first_seconds = 0;
    double urgency = 1;
    std::uint64_t seen_in = 0;
  };
  struct Agent;

  Agent learn(const Observed& job, double interval);

  std::unordered_map<std::uint64_t, Learned> learned_;
  std::uint64_t steps_ = 0;
};

}  // namespace echelon::sim
