#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "scheduler/learn/recording.h"

namespace echelon::plugin {

/// What one sending connection has carried. Each count has one writer at a time, and any thread may read it.
struct LinkMeter {
  using Count = std::atomic<std::uint64_t>;

  static void add(Count& count, std::uint64_t more) {
    count.store(count.load(std::memory_order_relaxed) + more, std::memory_order_relaxed);
  }
  /// `busy` is the time for which those bytes waited for the network, and not for their receiver.
  void on_delivered(std::uint64_t bytes, Nanoseconds busy) {
    add(delivered, bytes);
    add(busy_ns, busy.count());
  }

  Count sent{0};
  Count delivered{0};
  Count busy_ns{0};
  Count communicator_hash{0};
};

/// A process's meters. Thread-safe.
class LinkMeters {
 public:
  struct NicTotals {
    std::uint64_t sent = 0;
    std::uint64_t delivered = 0;
    Seconds busy{0};
    int connections = 0;  ///< Those that are open.
  };

  /// `link` has the names. The connection counts as closed once nothing else holds its meter.
  void add(std::shared_ptr<const LinkMeter> meter, Recording::Link link);
  /// The links that have delivered anything since the last call, by a number that each keeps.
  std::map<std::uint64_t, Recording::Link> take_news();
  std::map<std::string, NicTotals> totals_by_nic();
  /// Their counts stay in the totals.
  void drop_closed();

 private:
  struct Entry {
    std::shared_ptr<const LinkMeter> meter;
    Recording::Link link;

    bool is_closed() const { return meter.use_count() == 1; }
    void add_to(NicTotals& totals) const;
  };

  std::atomic<std::uint64_t> added_{0};
  std::mutex mutex_;
  std::uint64_t last_id_ = 0;
  std::map<std::uint64_t, Entry> entries_;
  std::map<std::string, NicTotals> closed_;
};

}  // namespace echelon::plugin
