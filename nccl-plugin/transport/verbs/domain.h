#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "nccl-plugin/transport/verbs/library.h"
#include "nccl-plugin/transport/wire.h"

namespace echelon::plugin {

/// An open device and its protection domain, kept alive by the connections and registrations on it.
/// Thread-safe.
class Domain : public std::enable_shared_from_this<Domain> {
 public:
  using Region = std::shared_ptr<const ibv_mr>;

  Domain(const std::string& adapter, bool relaxes_ordering, bool uses_data_direct);

  ibv_context* context() const { return context_.get(); }
  ibv_pd* protection() const { return protection_.get(); }

  /// A registration that covers the range, and which may be one that already does. None outlives its last
  /// user, so none can come to stand for memory that was freed. Unless `must_be_writable`, read-only memory
  /// will do.
  Region cover(const Range& range, bool must_be_writable);
  /// For the plugin's own records, whose writes must stay in order.
  MemoryRegion register_records(void* data, std::size_t size) const;

  /// Warns of the device's asynchronous events. It looks at most ten times a second.
  void log_events();
  bool has_died() const { return has_died_; }
  /// The latest of them, if it is recent, as the end of a sentence.
  std::string recent_event();

 private:
  struct Entry {
    std::uintptr_t end;
    bool is_writable;
    std::weak_ptr<const ibv_mr> region;
  };

  void read_events();
  Region cached(std::uintptr_t begin, std::uintptr_t end, bool must_be_writable) const;
  ibv_mr* pin(const Range& range, std::uintptr_t begin, std::uintptr_t end, bool writable) const;
  Failure refusal(std::size_t size, int kind, int error) const;

  DeviceContext context_;
  ProtectionDomain protection_;
  const bool relaxes_ordering_;
  const bool uses_data_direct_;
  std::mutex mutex_;
  std::multimap<std::uintptr_t, Entry> entries_;  // By where they begin.
  std::size_t longest_ = 0;
  std::mutex events_mutex_;  // Apart, since a registration can take seconds.
  std::string event_;
  std::atomic<bool> has_died_{false};
  Nanoseconds looked_at_{0};
  Nanoseconds event_read_at_{0};
};

}  // namespace echelon::plugin
