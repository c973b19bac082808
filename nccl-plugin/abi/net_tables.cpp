// Translates each version of NCCL's net interface onto the one core.

#include <algorithm>
#include <array>
#include <memory>

#include "nccl-plugin/abi/boundary.h"
#include "nccl-plugin/abi/net.h"
#include "nccl-plugin/core/runtime.h"

namespace echelon::abi {
namespace {

using plugin::Connection;
using plugin::Memory;
using plugin::Runtime;

constexpr int kNoTrafficClass = -1;

template <int V>
Result start(Logger logger, ProfilerCallback callback) {
  plugin::set_logger(logger);
  return guarded([&] { Runtime::instance().start_network(V, callback); });
}

Result devices(int* count) {
  return guarded([&] { *count = Runtime::instance().network().device_count(); });
}

template <int V>
Result get_properties(int index, NetProperties<V>* properties) {
  return guarded([&] {
    const plugin::Device& device = Runtime::instance().network().device(index);
    *properties = {};
    properties->name = device.name.c_str();
    properties->pci_path = device.pci_path.empty() ? nullptr : device.pci_path.c_str();
    properties->guid = device.guid;
    properties->memory_kinds = kHostMemory;
    properties->megabits_per_second = static_cast<int>(device.rate.bits_per_second / 1e6);
    properties->port = device.port;
    properties->most_connections = device.most_connections;
    properties->most_grouped_receives = plugin::kMostGroupedReceives;
    if constexpr (V >= 9) {
      properties->fused = {1, {index}};
      properties->largest_send = properties->largest_collective = plugin::kLargestMessage;
    }
    if constexpr (V >= 11) properties->most_batched_requests = 1;
    if constexpr (V >= 12) properties->rail = properties->plane = -1;
  });
}

Result listen(int device, void* handle, void** listener) {
  return guarded([&] { *listener = Runtime::instance().network().listen(device, handle).release(); });
}

Result connect(int device, NetConfig* config, void* handle, void** sender, void** /*offload*/) {
  *sender = nullptr;
  return guarded([&] {
    *sender =
        static_cast<Connection*>(Runtime::instance().network().connect(device, handle, config).release());
  });
}

Result accept(void* listener, void** receiver, void** /*offload*/) {
  *receiver = nullptr;
  return guarded([&] {
    *receiver = static_cast<Connection*>(static_cast<plugin::Acceptor*>(listener)->accept().release());
  });
}

Result register_memory(void* connection, void* data, std::size_t size, int kind, void** memory) {
  return guarded([&] {
    if (kind != kHostMemory)
      throw plugin::Failure(Result::invalid_argument, "only host memory can be registered");
    *memory = static_cast<Connection*>(connection)->register_memory(data, size).release();
  });
}

template <typename T>
Result destroy(void* object) {
  return guarded([&] { delete static_cast<T*>(object); });
}

template <int V>
Result send(void* connection, void* data, MessageSize<V> size, int tag, void* memory, void* step,
            void** request) {
  *request = nullptr;
  return guarded([&] {
    const plugin::Buffer buffer{static_cast<std::byte*>(data), static_cast<std::size_t>(size), tag,
                                static_cast<const Memory*>(memory)};
    *request = static_cast<plugin::Sender*>(static_cast<Connection*>(connection))->send(buffer, step);
  });
}

template <int V>
Result receive(void* connection, int count, void** data, MessageSize<V>* sizes, int* tags, void** memories,
               void** steps, void** request) {
  *request = nullptr;
  return guarded([&] {
    if (count < 1 || count > plugin::kMostGroupedReceives) {
      throw plugin::Failure(Result::invalid_argument, "a receive must have 1 to 8 buffers");
    }
    std::array<plugin::Buffer, plugin::kMostGroupedReceives> buffers;
    for (int i = 0; i < count; ++i) {
      buffers[i] = {static_cast<std::byte*>(data[i]), static_cast<std::size_t>(sizes[i]), tags[i],
                    memories != nullptr ? static_cast<const Memory*>(memories[i]) : nullptr};
    }
    *request = static_cast<plugin::Receiver*>(static_cast<Connection*>(connection))
                   ->receive({buffers.data(), static_cast<std::size_t>(count)},
                             steps != nullptr ? steps[0] : nullptr);
  });
}

/// Host memory needs no flush.
Result flush(void*, int, void**, int*, void**, void** request) {
  *request = nullptr;
  return Result::success;
}

Result test(void* opaque, int* done, int* sizes) {
  *done = 0;
  return guarded([&] {
    auto& request = *static_cast<plugin::Request*>(opaque);
    *done = request.owner->test(request, sizes) ? 1 : 0;
  });
}

/// From version 11 the context is the communicator's configuration, and all else is shared.
template <int V>
constexpr void fill_set_up_calls(NetTable<V>& table) {
  if constexpr (V >= 11) {
    table.init = [](void** context, std::uint64_t, NetConfig* config, Logger logger,
                    ProfilerCallback callback) {
      const Result started = start<V>(logger, callback);
      if (started != Result::success) return started;
      return guarded(
          [&] { *context = new NetConfig{config != nullptr ? config->traffic_class : kNoTrafficClass}; });
    };
    table.listen = [](void*, int device, void* handle, void** listener) {
      return listen(device, handle, listener);
    };
    table.connect = [](void* context, int device, void* handle, void** sender, void** offload) {
      return connect(device, static_cast<NetConfig*>(context), handle, sender, offload);
    };
    table.finalize = [](void* context) {
      const std::unique_ptr<NetConfig> config(static_cast<NetConfig*>(context));
      return guarded([&] {
        if (config) Runtime::instance().network().drop_abandoned(config.get());
      });
    };
  } else if constexpr (V == 10) {
    table.init = start<V>;
    table.listen = listen;
    table.connect = connect;
  } else {
    table.init = [](Logger logger) { return start<V>(logger, nullptr); };
    table.listen = listen;
    table.connect = [](int device, void* handle, void** sender, void** offload) {
      return connect(device, nullptr, handle, sender, offload);
    };
  }
}

template <int V>
constexpr NetTable<V> make_table() {
  NetTable<V> table{};
  table.name = kPluginName;
  fill_set_up_calls(table);
  table.devices = devices;
  table.get_properties = get_properties<V>;
  table.accept = accept;
  table.register_memory = register_memory;
  table.deregister_memory = [](void*, void* memory) { return destroy<Memory>(memory); };
  if constexpr (V >= 10) {
    table.send = send<V>;
    table.receive = receive<V>;
  } else {
    table.send = [](void* sender, void* data, MessageSize<V> size, int tag, void* memory, void** request) {
      return send<V>(sender, data, size, tag, memory, nullptr, request);
    };
    table.receive = [](void* receiver, int count, void** data, MessageSize<V>* sizes, int* tags,
                       void** memories, void** request) {
      return receive<V>(receiver, count, data, sizes, tags, memories, nullptr, request);
    };
  }
  table.flush = flush;
  table.test = test;
  table.close_sender = table.close_receiver = destroy<Connection>;
  table.close_listener = destroy<plugin::Acceptor>;
  return table;
}

}  // namespace

extern "C" {
ECHELON_EXPORT constinit NetTable<8> ncclNetPlugin_v8 = make_table<8>();
ECHELON_EXPORT constinit NetTable<9> ncclNetPlugin_v9 = make_table<9>();
ECHELON_EXPORT constinit NetTable<10> ncclNetPlugin_v10 = make_table<10>();
ECHELON_EXPORT constinit NetTable<11> ncclNetPlugin_v11 = make_table<11>();
ECHELON_EXPORT constinit NetTable<12> ncclNetPlugin_v12 = make_table<12>();
}

}  // namespace echelon::abi
