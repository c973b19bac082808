#pragma once

#include <functional>
#include <optional>

#include "bench/driver/communicator.h"
#include "nccl-plugin/hints/include/echelon/hints.h"

namespace echelon::driver {

struct Measurement {
  Seconds time{0};    ///< Mean over iterations, then averaged over ranks.
  Seconds median{0};  ///< This and `p99`: over iterations, of the slowest rank's time.
  Seconds p99{0};
  std::vector<Seconds> times;      ///< Those, in their order.
  double algorithm_bandwidth = 0;  ///< GB/s.
  double bus_bandwidth = 0;
  std::optional<std::uint64_t> wrong;          ///< Elements, over all ranks. Absent when nothing was checked.
  std::optional<double> background_bandwidth;  ///< GB/s, of its whole operations meanwhile.
};

struct SweepRow {
  Bytes size;
  std::size_t count = 0;  ///< Elements; one rank's share where the buffer is shared out.
  Measurement out_of_place;
  Measurement in_place;
};

/// A size sweep of one collective, measured as nccl-tests measures it. A `send` is a ring of sends.
struct Sweep {
  enum class Average { rank_zero, mean, least, most };

  /// What runs again and again on a second communicator.
  struct Background {
    Call collective;
    Bytes size;
  };

  Call collective;  ///< Its kind, variant and root.
  Elements elements;
  std::vector<Bytes> sizes;
  int warm_ups = 1;
  int iterations = 20;
  int operations_per_iteration = 1;
  int checks = 1;
  Average average = Average::mean;
  int device = 0;
  std::optional<Background> background;

  /// The row for a size, with no measurements yet. Its size is rounded down to whole elements and shares.
  SweepRow row_for(Bytes size, int ranks) const;
  /// With the bandwidths that follow from the time.
  Measurement measurement_of(Bytes size, int ranks, Seconds time) const;
};

/// One rank's part. All ranks compute the same rows.
class SweepRunner {
 public:
  SweepRunner(const PluginLibrary& library, Bootstrap& bootstrap, const Sweep& sweep);
  std::string device_name() { return communicator_->device_name(); }
  /// Runs the largest size for at least so long, in which the plugin finds its paths and the rates of its
  /// links.
  void settle(Seconds time);
  SweepRow measure(Bytes size);

 private:
  Call call_of(Call collective, Bytes size) const;
  void run(const Call& call);
  void start(Communicator& communicator, const Call& call, echelon_role role);
  void finish_the_background();
  Measurement measure(const Call& call);
  std::optional<std::uint64_t> check(const Call& call);

  Bootstrap& bootstrap_;
  const Sweep& sweep_;
  std::unique_ptr<Communicator> communicator_;
  std::unique_ptr<Communicator> background_;
  Call background_call_;
  const echelon_hints_v1* hints_ = nullptr;
  std::uint64_t background_begun_ = 0;
  bool is_background_running_ = false;
  std::uint32_t salt_ = 0;
};

/// By nearest rank; `values` must not be empty.
Seconds percentile(std::vector<Seconds> values, double fraction);

}  // namespace echelon::driver
