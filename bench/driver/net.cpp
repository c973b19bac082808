#include "bench/driver/net.h"

namespace echelon::driver {

std::unique_ptr<Net> Net::open(const PluginLibrary& library, int version, int traffic_class) {
  return std::make_unique<Net>(&library.table<std::byte>("ncclNetPlugin_v", version), version, traffic_class);
}

Net::Net(const void* table, int version, int traffic_class)
    : client_(plugin::NetClient::of(table, version, [](abi::Result result, const char*) { check(result); })),
      config_{traffic_class},
      context_(client_->init(0, &config_, logger(), Profiler::callback)) {}

void* Net::receive(void* receiver, std::span<const Message> messages, Profiler::Step* step) {
  std::array<void*, plugin::NetClient::kMostBuffers> steps;
  steps.fill(step);
  return client_->receive(receiver, messages, steps.data());
}

}  // namespace echelon::driver
