#pragma once

#include <array>
#include <memory>
#include <span>

#include "nccl-plugin/driver/profiler.h"

namespace echelon::driver {

constexpr int kNewestNetVersion = 12;

using Handle = std::array<std::byte, abi::kHandleBytes>;

struct Message {
  void* data = nullptr;
  std::size_t size = 0;
  void* memory = nullptr;
  int tag = 0;
};

/// One communicator's dealings with a plugin's net half, through any version. Failed calls throw
/// PluginError; a null result means "call again".
class Net {
 public:
  struct Properties {
    const char* name;
    int megabits_per_second;
    int most_grouped_receives;
  };

  static std::unique_ptr<Net> open(const PluginLibrary& library, int version, int traffic_class = -1);
  virtual ~Net() = default;

  virtual int devices() = 0;
  virtual Properties properties(int device) = 0;
  virtual void* listen(int device, Handle& handle) = 0;
  virtual void* connect(int device, Handle& handle) = 0;
  virtual void* accept(void* listener) = 0;
  virtual void* register_memory(void* connection, void* data, std::size_t size) = 0;
  virtual void deregister_memory(void* connection, void* memory) noexcept = 0;
  /// `step` may be null.
  virtual void* send(void* sender, const Message& message, Profiler::Step* step) = 0;
  virtual void* receive(void* receiver, std::span<const Message> messages, Profiler::Step* step) = 0;
  virtual bool test(void* request, int* sizes) = 0;
  virtual void close_sender(void* sender) noexcept = 0;
  virtual void close_receiver(void* receiver) noexcept = 0;
  virtual void close_listener(void* listener) noexcept = 0;
};

}  // namespace echelon::driver
