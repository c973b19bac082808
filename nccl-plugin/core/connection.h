#pragma once

#include <array>
#include <optional>

#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/core/transport.h"

namespace echelon::plugin {

class Connection;

/// What NCCL holds for an open send or receive.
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

  std::unique_ptr<Memory> register_memory(void* data, std::size_t size) {
    return wire().register_memory(data, size);
  }
  /// When this returns true the request is over, and `sizes`, if given, has an entry for each buffer.
  bool test(Request& request, int* sizes);

 protected:
  Connection() = default;

  /// Runs a step unless the connection has failed, and keeps a failure for throw_if_failed().
  template <typename Step>
  void attempt(Step step) {
    if (failure_) return;
    try {
      step();
    } catch (const Failure& failure) {
      failure_ = failure;
      wire().abort();
      on_failure();
    }
  }
  void throw_if_failed() const;

 private:
  virtual Wire& wire() = 0;
  virtual void progress() = 0;
  virtual bool may_report() const { return true; }
  virtual void release(Request& request) = 0;
  virtual void on_failure() {}

  std::optional<Failure> failure_;
};

}  // namespace echelon::plugin
