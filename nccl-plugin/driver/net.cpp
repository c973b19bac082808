#include "nccl-plugin/driver/net.h"

namespace echelon::driver {
namespace {

template <int V>
class VersionedNet final : public Net {
 public:
  VersionedNet(const PluginLibrary& library, int traffic_class)
      : table_(library.table<abi::NetTable<V>>("ncclNetPlugin_v", V)), config_{traffic_class} {
    if constexpr (V >= 11) {
      check(table_.init(&context_, 0, &config_, logger(), Profiler::callback));
    } else if constexpr (V == 10) {
      check(table_.init(logger(), Profiler::callback));
    } else {
      check(table_.init(logger()));
    }
  }

  ~VersionedNet() override {
    if constexpr (V >= 11) table_.finalize(context_);
  }

  int devices() override {
    int count = 0;
    check(table_.devices(&count));
    return count;
  }

  Properties properties(int device) override {
    abi::NetProperties<V> properties;
    check(table_.get_properties(device, &properties));
    return {properties.name, properties.megabits_per_second, properties.most_grouped_receives};
  }

  void* listen(int device, Handle& handle) override {
    if constexpr (V >= 11) {
      return result_of(table_.listen, context_, device, handle.data());
    } else {
      return result_of(table_.listen, device, handle.data());
    }
  }

  void* connect(int device, Handle& handle) override {
    void* sender = nullptr;
    void* offload = nullptr;
    if constexpr (V >= 11) {
      check(table_.connect(context_, device, handle.data(), &sender, &offload));
    } else if constexpr (V == 10) {
      check(table_.connect(device, &config_, handle.data(), &sender, &offload));
    } else {
      check(table_.connect(device, handle.data(), &sender, &offload));
    }
    return sender;
  }

  void* accept(void* listener) override {
    void* receiver = nullptr;
    void* offload = nullptr;
    check(table_.accept(listener, &receiver, &offload));
    return receiver;
  }

  void* register_memory(void* connection, void* data, std::size_t size) override {
    return result_of(table_.register_memory, connection, data, size, abi::kHostMemory);
  }

  void deregister_memory(void* connection, void* memory) noexcept override {
    table_.deregister_memory(connection, memory);
  }

  void* send(void* sender, const Message& message, Profiler::Step* step) override {
    const auto size = static_cast<abi::MessageSize<V>>(message.size);
    if constexpr (V >= 10) {
      return result_of(table_.send, sender, message.data, size, message.tag, message.memory, step);
    } else {
      return result_of(table_.send, sender, message.data, size, message.tag, message.memory);
    }
  }

  void* receive(void* receiver, std::span<const Message> messages, Profiler::Step* step) override {
    constexpr std::size_t kRoom = 16;
    std::array<void*, kRoom> data{}, memories{}, steps{};
    std::array<abi::MessageSize<V>, kRoom> sizes{};
    std::array<int, kRoom> tags{};
    for (std::size_t i = 0; i < messages.size(); ++i) {
      data.at(i) = messages[i].data;
      sizes[i] = static_cast<abi::MessageSize<V>>(messages[i].size);
      tags[i] = messages[i].tag;
      memories[i] = messages[i].memory;
      steps[i] = step;
    }
    const int count = static_cast<int>(messages.size());
    if constexpr (V >= 10) {
      return result_of(table_.receive, receiver, count, data.data(), sizes.data(), tags.data(),
                       memories.data(), steps.data());
    } else {
      return result_of(table_.receive, receiver, count, data.data(), sizes.data(), tags.data(),
                       memories.data());
    }
  }

  bool test(void* request, int* sizes) override {
    int done = 0;
    check(table_.test(request, &done, sizes));
    return done != 0;
  }

  void close_sender(void* sender) noexcept override { table_.close_sender(sender); }
  void close_receiver(void* receiver) noexcept override { table_.close_receiver(receiver); }
  void close_listener(void* listener) noexcept override { table_.close_listener(listener); }

 private:
  static void* result_of(auto call, auto... arguments) {
    // NCCL presets some receive requests to 1, which a plugin must not leave in place.
    void* result = reinterpret_cast<void*>(1);
    check(call(arguments..., &result));
    return result;
  }

  const abi::NetTable<V>& table_;
  abi::NetConfig config_;
  void* context_ = nullptr;
};

template <int V>
std::unique_ptr<Net> open_from(const PluginLibrary& library, int version, int traffic_class) {
  if (version == V) return std::make_unique<VersionedNet<V>>(library, traffic_class);
  if constexpr (V < kNewestNetVersion) return open_from<V + 1>(library, version, traffic_class);
  throw std::invalid_argument("no such net version");
}

}  // namespace

std::unique_ptr<Net> Net::open(const PluginLibrary& library, int version, int traffic_class) {
  return open_from<8>(library, version, traffic_class);
}

}  // namespace echelon::driver
