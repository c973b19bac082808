// Translates each version of NCCL's net interface onto the one core.

#include <algorithm>
#include <boost/container/static_vector.hpp>
#include <memory>
#include <mutex>

#include "nccl-plugin/abi/net.h"
#include "nccl-plugin/base/boundary.h"
#include "nccl-plugin/shim/runtime.h"

namespace echelon::abi {
namespace {

using plugin::Connection;
using plugin::Memory;
using plugin::Runtime;
using NetContext = plugin::Network::Context;

template <typename End>
End& end_of(void* connection) {
  return static_cast<End&>(*static_cast<Connection*>(connection));
}

/// `context` is null before version 11.
Result start(void** context, const Runtime::Start& given) {
  plugin::set_logger(given.logger);
  return guarded([&] {
    NetContext opened = Runtime::instance().open_context(given);
    if (context != nullptr) *context = new NetContext(std::move(opened));
  });
}

NetContext context_of(void* context, const NetConfig* config = nullptr) {
  NetContext found =
      context != nullptr ? *static_cast<NetContext*>(context) : Runtime::instance().only_context();
  if (config != nullptr) found.traffic_class = config->traffic_class;
  return found;
}

Result devices(int* count) {
  return guarded([&] { *count = Runtime::instance().count_devices(); });
}

template <int V>
Result get_properties(int index, NetProperties<V>* properties) {
  return guarded([&] {
    const plugin::Device& device = Runtime::instance().device(index);
    *properties = {};
    properties->name = device.name.c_str();
    properties->pci_path = device.pci_path.empty() ? nullptr : device.pci_path.c_str();
    properties->guid = device.guid;
    properties->memory_kinds = device.memory_kinds;
    properties->registration_is_global = device.registration_is_global;
    properties->megabits_per_second = static_cast<int>(device.rate.bits_per_second / 1e6);
    properties->port = device.port;
    properties->latency_us = device.latency_us;
    properties->most_connections = device.most_connections;
    properties->most_grouped_receives = device.most_grouped_receives;
    if constexpr (V >= 9) {
      properties->force_flush = device.force_flush;
      properties->fused = {std::max(static_cast<int>(device.members.size()), 1), {index}};
      std::ranges::copy(device.members, properties->fused.devices);
      properties->largest_send = device.largest_send;
      properties->largest_collective = device.largest_collective;
    }
    // The gate may hold any send, so none may wait for the next.
    if constexpr (V >= 11) properties->most_batched_requests = 1;
    if constexpr (V >= 12) {
      properties->rail = device.rail;
      properties->plane = device.plane;
    }
  });
}

/// A refusal is no cause for a warning: NCCL then uses the devices apart.
template <int V>
Result fuse_devices(int* index, FusedDevices<V>* wanted) {
  std::optional<int> fused;
  const Result result = guarded([&] {
    if (wanted->count > 0 && wanted->count <= std::ssize(wanted->devices))
      fused = Runtime::instance().fuse({wanted->devices, wanted->devices + wanted->count});
  });
  if (fused) *index = *fused;
  return fused || result != Result::success ? result : Result::invalid_usage;
}

Result listen(void* context, int device, void* handle, void** listener) {
  return guarded([&] {
    *listener = Runtime::instance().network().listen(context_of(context), device, handle).release();
  });
}

Result connect(void* context, int device, const NetConfig* config, void* handle, void** sender) {
  *sender = nullptr;
  return guarded([&] {
    *sender = static_cast<Connection*>(
        Runtime::instance().network().connect(context_of(context, config), device, handle).release());
  });
}

Result accept(void* listener, void** receiver, void** /*offload*/) {
  *receiver = nullptr;
  return guarded([&] {
    *receiver = static_cast<Connection*>(static_cast<plugin::Acceptor*>(listener)->accept().release());
  });
}

Result register_dma_buf(void* connection, void* data, std::size_t size, int kind, std::uint64_t offset,
                        int descriptor, void** memory) {
  return guarded([&] {
    *memory =
        end_of<Connection>(connection).register_memory({data, size, kind, descriptor, offset}).release();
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
    *request = end_of<plugin::SendingEnd>(connection).send(buffer, step);
  });
}

/// Passes NCCL's parallel arrays to `begin` as buffers.
template <typename Size, typename Begin>
Result with_buffers(int count, void** data, Size* sizes, const int* tags, void** memories, void** request,
                    Begin begin) {
  *request = nullptr;
  return guarded([&] {
    if (count < 1 || count > plugin::kMostGroupedReceives)
      throw plugin::Failure(Result::invalid_argument, "a receive must have 1 to 8 buffers");
    boost::container::static_vector<plugin::Buffer, plugin::kMostGroupedReceives> buffers;
    for (int i = 0; i < count; ++i) {
      buffers.push_back({static_cast<std::byte*>(data[i]), static_cast<std::size_t>(sizes[i]),
                         tags != nullptr ? tags[i] : 0,
                         memories != nullptr ? static_cast<const Memory*>(memories[i]) : nullptr});
    }
    *request = begin(std::span(buffers.data(), buffers.size()));
  });
}

[[gnu::noinline]] void note_a_grouped_receive() {
  static std::once_flag once;
  std::call_once(once,
                 [] { plugin::log_info("NCCL groups receives from several ranks, as it does under PXN"); });
}

template <int V>
Result receive(void* connection, int count, void** data, MessageSize<V>* sizes, int* tags, void** memories,
               void** steps, void** request) {
  return with_buffers(count, data, sizes, tags, memories, request, [&](auto buffers) {
    if (count > 1) [[unlikely]]
      note_a_grouped_receive();
    return end_of<plugin::ReceivingEnd>(connection).receive(buffers, steps);
  });
}

Result flush(void* connection, int count, void** data, int* sizes, void** memories, void** request) {
  *request = nullptr;
  if (count == 0) return Result::success;
  return with_buffers(count, data, sizes, nullptr, memories, request,
                      [&](auto buffers) { return end_of<plugin::ReceivingEnd>(connection).flush(buffers); });
}

Result test(void* opaque, int* done, int* sizes) {
  *done = 0;
  return guarded([&] {
    auto& request = *static_cast<plugin::Request*>(opaque);
    *done = request.owner->test(request, sizes) ? 1 : 0;
  });
}

template <int V>
constexpr void fill_set_up_calls(NetTable<V>& table) {
  if constexpr (V >= 11) {
    table.init = [](void** context, std::uint64_t communicator, NetConfig* config, Logger logger,
                    ProfilerCallback callback) {
      return start(context,
                   {V, logger, callback, communicator, config != nullptr ? config->traffic_class : -1});
    };
    table.listen = listen;
    table.connect = [](void* context, int device, void* handle, void** sender, void**) {
      return connect(context, device, nullptr, handle, sender);
    };
    table.finalize = [](void* context) {
      const std::unique_ptr<NetContext> closing(static_cast<NetContext*>(context));
      return guarded([&] {
        if (closing) Runtime::instance().close_context(*closing);
      });
    };
    table.set_attributes = [](void* context, void* attributes) {
      return guarded([&] { static_cast<NetContext*>(context)->session->set_attributes(attributes); });
    };
  } else {
    table.listen = [](int device, void* handle, void** listener) {
      return listen(nullptr, device, handle, listener);
    };
  }
  if constexpr (V == 10) {
    table.init = [](Logger logger, ProfilerCallback callback) {
      return start(nullptr, {V, logger, callback});
    };
    table.connect = [](int device, NetConfig* config, void* handle, void** sender, void**) {
      return connect(nullptr, device, config, handle, sender);
    };
  } else if constexpr (V < 10) {
    table.init = [](Logger logger) { return start(nullptr, {V, logger}); };
    table.connect = [](int device, void* handle, void** sender, void**) {
      return connect(nullptr, device, nullptr, handle, sender);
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
  if constexpr (V >= 9) table.fuse_devices = fuse_devices<V>;
  table.accept = accept;
  table.register_memory = [](void* connection, void* data, std::size_t size, int kind, void** memory) {
    return register_dma_buf(connection, data, size, kind, 0, -1, memory);
  };
  table.register_dma_buf = register_dma_buf;
  table.deregister_memory = [](void* connection, void* memory) {
    return guarded([&] {
      end_of<Connection>(connection).deregister_memory(std::unique_ptr<Memory>(static_cast<Memory*>(memory)));
    });
  };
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
