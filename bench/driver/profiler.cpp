#include "bench/driver/profiler.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "nccl-plugin/abi/labels.h"

namespace echelon::driver {
namespace {

template <int V>
class VersionedProfiler final : public Profiler {
 public:
  VersionedProfiler(const PluginLibrary& library, int ranks, int rank, std::uint64_t hash)
      : table_(library.table<abi::ProfilerTable<V>>("ncclProfiler_v", V)), rank_(rank) {
    if constexpr (V <= 3) {
      check(table_.init(&context_, &wanted_));
    } else if constexpr (V == 4) {
      check(table_.init(&context_, &wanted_, nullptr, hash, ranks, ranks, rank, logger()));
    } else {
      check(table_.init(&context_, hash, &wanted_, nullptr, ranks, ranks, rank, logger()));
    }
  }
  ~VersionedProfiler() override { table_.finalize(context_); }

  void* announce(Operation operation, Bytes size, int peer) override {
    const bool pair = operation == Operation::send || operation == Operation::receive;
    abi::Event<V> event{
        .type = static_cast<std::uint8_t>(pair ? abi::kPointToPointEvent : abi::kCollectiveEvent)};
    const auto function = std::find_if(abi::kFunctions.rbegin(), abi::kFunctions.rend(),
                                       [&](const auto& entry) { return entry.value == operation; });
    const auto name = label(abi::kFunctions, abi::kFunctions.rend() - function - 1);
    if (pair) {
      event.point_to_point = {
          .function = name, .data_type = label(abi::kTypeSizes, 0), .count = size.count, .peer = peer};
    } else {
      event.collective = {.function = name, .count = size.count, .data_type = label(abi::kTypeSizes, 0)};
    }
    void* handle = start(event);
    table_.stop_event(handle);
    return handle;
  }

  Step step(void* operation, bool is_send, int process) override {
    abi::Event<V> event{.type = abi::kProxyOperationEvent, .parent = operation};
    event.proxy_operation = {.process = process != 0 ? process : process_, .is_send = is_send ? 1 : 0};
    return next_step({this, nullptr, start(event)}, is_send);
  }

  Step relay(void* context, void* operation, int process) override {
    void* const own = std::exchange(context_, context);
    const Step relayed = step(operation, true, process);
    context_ = own;
    return relayed;
  }

  void* context() const override { return context_; }
  void finish(const Step& step) override { table_.stop_event(step.part); }
  void begin_group() override { table_.stop_event(start({.type = abi::kGroupEvent})); }

  Step next_step(const Step& earlier, bool is_send) override {
    void* proxy_operation = earlier.part;
    void* step = start({.type = abi::kProxyStepEvent, .parent = proxy_operation});
    if (is_send) {
      table_.record_state(V <= 3 ? proxy_operation : step,
                          V <= 3 ? abi::kOperationAboutToSend : abi::kStepAboutToSend, nullptr);
    }
    return {this, step, proxy_operation};
  }

 private:
  static abi::Label<V> label(const auto& table, std::size_t index) {
    if constexpr (V == 1) {
      return static_cast<std::uint8_t>(index);
    } else {
      return table.at(index).name.data();
    }
  }

  void* start(abi::Event<V> event) {
    void* handle = nullptr;
    event.rank = rank_;
    if ((wanted_ & event.type) != 0) check(table_.start_event(context_, &handle, &event));
    return handle;
  }

  abi::Result start_net_event(void** handle, void* parent, std::int64_t plugin_id, void* data) override {
    abi::Event<V> event{.type = abi::kNetPluginEvent, .parent = parent};
    event.net_plugin = {plugin_id, data};
    *handle = start(event);
    return abi::Result::success;
  }

  const abi::ProfilerTable<V>& table_;
  void* context_ = nullptr;
  int wanted_ = 0;
  int rank_;
  int process_ = getpid();
};

template <int V>
std::unique_ptr<Profiler> open_from(const PluginLibrary& library, int version, int ranks, int rank,
                                    std::uint64_t hash) {
  if (version == V) return std::make_unique<VersionedProfiler<V>>(library, ranks, rank, hash);
  if constexpr (V < kNewestProfilerVersion) return open_from<V + 1>(library, version, ranks, rank, hash);
  throw std::invalid_argument("no such profiler version");
}

}  // namespace

std::unique_ptr<Profiler> Profiler::open(const PluginLibrary& library, int version, int ranks, int rank,
                                         std::uint64_t hash) {
  return open_from<1>(library, version, ranks, rank, hash);
}

abi::Result Profiler::callback(void** event, int action, void* step, std::int64_t plugin_id, void* data) {
  if (action != abi::kStartNetEvent) return abi::Result::success;
  const Step& parent = *static_cast<Step*>(step);
  return parent.profiler->start_net_event(event, parent.event, plugin_id, data);
}

}  // namespace echelon::driver
