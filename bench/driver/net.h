#pragma once

#include <array>
#include <memory>
#include <span>

#include "bench/driver/profiler.h"
#include "nccl-plugin/transport/vendor/net_client.h"

namespace echelon::driver {

constexpr int kNewestNetVersion = plugin::NetClient::kNewestVersion;

using Handle = std::array<std::byte, abi::kHandleBytes>;
using Message = plugin::NetClient::Message;

/// One communicator's dealings with a plugin's net half, through any version. Failed calls throw
/// PluginError; a null result means "call again".
class Net {
 public:
  static std::unique_ptr<Net> open(const PluginLibrary& library, int version, int traffic_class = -1);
  Net(const void* table, int version, int traffic_class);
  Net(const Net&) = delete;
  ~Net() { client_->finalize(context_); }

  int devices() { return client_->devices(); }
  plugin::NetClient::Properties properties(int device) { return client_->properties(device); }
  std::optional<int> fuse(const std::vector<int>& members) { return client_->fuse(members); }
  void set_attributes(void* attributes) { client_->set_attributes(context_, attributes); }

  void* listen(int device, Handle& handle) { return client_->listen(context_, device, handle.data()); }
  void* connect(int device, Handle& handle) {
    return client_->connect(context_, device, &config_, handle.data());
  }
  void* accept(void* listener) { return client_->accept(listener); }
  void* register_memory(void* connection, void* data, std::size_t size, int kind = abi::kHostMemory,
                        int dma_buf = -1, std::uint64_t offset = 0) {
    return client_->register_memory(connection, data, size, kind, dma_buf, offset);
  }
  void deregister_memory(void* connection, void* memory) noexcept {
    client_->deregister_memory(connection, memory);
  }

  /// `step` may be null.
  void* send(void* sender, const Message& message, Profiler::Step* step) {
    return client_->send(sender, message, step);
  }
  void* receive(void* receiver, std::span<const Message> messages, Profiler::Step* step);
  void* flush(void* receiver, std::span<const Message> messages) {
    return client_->flush(receiver, messages);
  }
  bool test(void* request, int* sizes) { return client_->test(request, sizes); }

  void close_sender(void* sender) noexcept { client_->close_sender(sender); }
  void close_receiver(void* receiver) noexcept { client_->close_receiver(receiver); }
  void close_listener(void* listener) noexcept { client_->close_listener(listener); }

 private:
  std::unique_ptr<plugin::NetClient> client_;
  abi::NetConfig config_;
  void* context_;
};

}  // namespace echelon::driver
