#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "bench/driver/net.h"
#include "tests/support/environment.h"

namespace echelon::testing {

using driver::Message;
using driver::PluginError;
using driver::Profiler;

/// What TEST_TRANSPORT names, so that the same tests run over each: tcp if it is unset, verbs in the
/// Soft-RoCE guest, dpdk on tests/testbed's many links, or plugin:NAME.
const std::string& transport();
inline bool on_rdma() { return transport() == "verbs"; }
inline bool on_a_vendor() { return transport().starts_with("plugin:"); }

/// Changes a private network for as long as it lives.
class Change {
 public:
  Change(const std::string& apply, std::string undo);
  Change(const Change&) = delete;
  ~Change();

 private:
  std::string undo_;
};

/// Polls until `done()`. The limit only turns a hang into a failure.
template <typename Condition>
void await(Condition done) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!done()) {
    if (std::chrono::steady_clock::now() > limit) throw std::runtime_error("the test hung");
    std::this_thread::yield();
  }
}

/// Stops the gates' clock while it lives. A gate then cannot take a host that is short of CPU for an idle
/// link, and goes by acknowledgements alone, so the order of bytes does not depend on how fast the test runs.
struct StoppedGateClock {
  StoppedGateClock();
  StoppedGateClock(const StoppedGateClock&) = delete;
  ~StoppedGateClock();
};

/// Collects the plugin's log while it lives.
class Log {
 public:
  Log();
  ~Log();
  std::vector<std::string> lines_with(const std::string& text) const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> lines_;
};

/// A private copy of the built library. It has its own settings, as another process would, and unless it is
/// given ECHELON_SHARED its own gates.
class Host {
 public:
  explicit Host(Variables variables = {}, int net_version = driver::kNewestNetVersion, int index = 0,
                int traffic_class = -1);

  driver::Net& net() { return *net_; }
  const driver::PluginLibrary& library() const { return *library_; }
  std::unique_ptr<Profiler> communicator(int version = driver::kNewestProfilerVersion, int rank = 0,
                                         std::uint64_t hash = 0) const {
    return Profiler::open(*library_, version, 2, rank, hash);
  }

 private:
  std::unique_ptr<driver::PluginLibrary> library_;
  std::unique_ptr<driver::Net> net_;
};

/// An operation that messages can be sent under.
struct Announced {
  Announced(Profiler& communicator, Operation operation, std::size_t size = 1 << 25)
      : profiler(communicator), event(communicator.announce(operation, {size}, 1)) {}
  Profiler& profiler;
  void* event;
  int process = 0;  ///< These two are for another process's operation.
  void* context = nullptr;
};

/// A connection, with a registered buffer at each end. The source holds a pattern.
class Link {
 public:
  Link(Host& from, Host& to, std::size_t capacity = 1 << 20, int from_device = 0, int to_device = 0);
  /// Finishes a connection whose listening the test has begun.
  Link(Host& from, Host& to, std::size_t capacity, driver::Handle& handle, void* listener);
  Link(const Link&) = delete;
  ~Link();

  Message outgoing(std::size_t offset, std::size_t size, int tag = 0) {
    return {source.data() + offset, size, source_memory_, tag};
  }
  Message incoming(std::size_t offset, std::size_t size, int tag = 0) {
    return {sink.data() + offset, size, sink_memory_, tag};
  }

  /// Both retry until the plugin takes the request.
  void* send(const Message& message, const Announced* operation = nullptr);
  void* receive(const std::vector<Message>& messages, const Announced* operation = nullptr);
  void* try_send(const Message& message, const Announced* operation = nullptr);

  /// Polls both ends until the requests are over, and returns the receive's sizes.
  std::vector<int> finish(std::vector<void*> sends, void* receive, std::size_t buffers = 1);
  /// One message, from the start of the source to the start of the sink.
  int transfer(std::size_t size, const Announced* operation = nullptr);
  /// The same, as the operation's only part, so that the watcher sees it end.
  void complete(std::size_t size, const Announced& operation);
  bool arrived(std::size_t offset, std::size_t size) const;
  void close_sender();
  void close_receiver();

  driver::Net& from;
  driver::Net& to;
  void* sender = nullptr;
  void* receiver = nullptr;
  std::vector<std::uint8_t> source;
  std::vector<std::uint8_t> sink;

 private:
  void connect(std::size_t capacity, driver::Handle& handle, void* listener, int device = 0);

  void* source_memory_ = nullptr;
  void* sink_memory_ = nullptr;
};

}  // namespace echelon::testing
