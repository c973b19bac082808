#pragma once

#include <array>
#include <optional>

#include "nccl-plugin/connection/watchdog.h"

namespace echelon::plugin {

class Connection;

/// What NCCL holds for an open send, receive or flush.
struct Request {
  Connection* owner = nullptr;
  bool done = false;
  int count = 0;
  std::array<int, kMostGroupedReceives> sizes{};
};

/// One end of a one-way connection. The first failure is final: requests that had finished still
/// report success, and every other call repeats it.
class Connection {
 public:
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection() = default;

  void be_watched(std::shared_ptr<Watchdog> watchdog) { vigil_.emplace(std::move(watchdog), *owned_wire_); }
  std::unique_ptr<Memory> register_memory(const Range& range) { return owned_wire_->register_memory(range); }
  /// An aborted job frees its buffers before it closes, so the connection ends if an open send uses them.
  void deregister_memory(std::unique_ptr<Memory> memory);
  /// When this returns true the request is over, and `sizes`, if given, has an entry for each buffer.
  bool test(Request& request, int* sizes);

 protected:
  explicit Connection(std::unique_ptr<Wire> wire) : owned_wire_(std::move(wire)) {}

  template <typename Kind>
  Kind& wire_as() const {
    return static_cast<Kind&>(*owned_wire_);
  }

  /// Runs a step unless the connection has failed, and keeps a failure for throw_if_failed().
  template <typename Step>
  void attempt(Step step) {
    if (failure_) return;
    try {
      const std::lock_guard lock(owned_wire_->in_use);
      if (vigil_ && vigil_->verdict() != nullptr) accept_verdict();
      step();
    } catch (const Failure& failure) {
      fail(failure);
    }
  }
  void throw_if_failed() const {
    if (failure_) throw Failure(*failure_);
  }

 private:
  virtual void progress() = 0;
  /// For connections that can advance one request apart from the rest.
  virtual void advance(Request& /*request*/) { progress(); }
  bool may_report() const { return !owned_wire_->owes_a_reply; }
  virtual void release(Request& request) = 0;
  virtual void on_failure() {}
  virtual bool is_sending_from(const Memory& /*memory*/) const { return false; }

  [[noreturn]] void accept_verdict();
  void fail(const Failure& failure);

  std::unique_ptr<Wire> owned_wire_;
  std::optional<Watchdog::Vigil> vigil_;
  std::optional<Failure> failure_;
};

class SendingEnd : public Connection {
 public:
  /// Null means "call again". `step` is NCCL's own pointer, or null.
  virtual Request* send(const Buffer& buffer, void* step) = 0;

 protected:
  using Connection::Connection;
};

class ReceivingEnd : public Connection {
 public:
  /// Null means "call again". `steps` is null, or has one of NCCL's pointers for each buffer.
  virtual Request* receive(std::span<const Buffer> buffers, void** steps) = 0;
  /// Makes what these buffers have received visible to their GPU. Null means that it already is.
  virtual Request* flush(std::span<const Buffer> buffers) = 0;

 protected:
  using Connection::Connection;
};

}  // namespace echelon::plugin
