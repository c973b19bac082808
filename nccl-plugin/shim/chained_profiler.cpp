#include "nccl-plugin/shim/chained_profiler.h"

#include <dlfcn.h>

#include <algorithm>
#include <memory>

namespace echelon::plugin {

const ChainedProfiler* ChainedProfiler::load(const std::string& name) {
  const std::vector<std::string> files = name.empty() ? std::vector<std::string>{"libnccl-profiler.so"}
                                                      : std::vector{name, "libnccl-profiler-" + name + ".so"};
  for (const std::string& file : files) {
    void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) continue;
    auto profiler = std::make_unique<ChainedProfiler>();
    profiler->file_ = file;
    auto& tables = profiler->tables_;
    for (std::size_t index = 0; index < tables.size(); ++index)
      tables.at(index) = dlsym(library, ("ncclProfiler_v" + std::to_string(index + 1)).c_str());
    const bool is_a_copy_of_ours = dlsym(library, "echelonHints_v1") != nullptr;
    if (!is_a_copy_of_ours &&
        std::any_of(tables.begin(), tables.end(), [](const void* table) { return table != nullptr; }))
      return loaded_ = profiler.release();
    dlclose(library);
  }
  return nullptr;
}

int ChainedProfiler::events_to_pass_on() {
  using namespace abi;
  constexpr int kOperations = kCollectiveEvent | kPointToPointEvent;
  constexpr std::pair<int, int> kParents[] = {
      {kNetPluginEvent, kProxyStepEvent},
      {kKernelPhaseEvent, kKernelEvent},
      {kProxyStepEvent, kProxyOperationEvent},
      {kProxyOperationEvent | kKernelEvent, kOperations},
      {kCollectiveEvent, kCollectiveCallEvent | kGroupEvent},
      {kPointToPointEvent, kPointToPointCallEvent | kGroupEvent},
      {kCollectiveCallEvent | kPointToPointCallEvent | kLaunchEvent, kGroupCallEvent}};
  int events = std::atomic_ref(wanted_).load(std::memory_order_relaxed);
  for (const auto& [children, parents] : kParents) events |= (events & children) != 0 ? parents : 0;
  return events;
}

/// An operation's number holds its serial and its role, which another process needs under PXN.
void* ChainedProfiler::join(Handles handles, Kind kind) {
  constexpr int kMostTries = 16;  // NCCL never stops some events, so an open slot is taken in the end.
  const auto index = static_cast<std::size_t>(kind);
  std::uint64_t serial = kKinds * EventHandle::from(handles.ours).serial() + index;
  for (int tries = 0; kind != Kind::operation && tries < kMostTries; ++tries) {
    serial = (kKinds * ++joined_.at(index) + index) & EventHandle::kSerialMask;
    if (!slots_[serial % slots_.size()].is_open.exchange(true)) break;
  }
  Slot& slot = slots_[serial % slots_.size()];
  slot.serial = 0;
  slot.ours = handles.ours;
  slot.theirs = handles.theirs;
  slot.serial = serial;
  return EventHandle(serial, EventHandle::from(handles.ours).role()).opaque();
}

ChainedProfiler::Handles ChainedProfiler::split(void* joined, bool is_foreign) const {
  if (joined == nullptr) return {};
  const EventHandle handle = EventHandle::from(joined);
  const Slot& slot = slots_[handle.serial() % slots_.size()];
  const bool was_there = slot.serial == handle.serial();
  const Handles handles{slot.ours, slot.theirs};
  if (!is_foreign && was_there && slot.serial == handle.serial()) return handles;
  const bool is_an_operation = handle.serial() % kKinds == static_cast<std::size_t>(Kind::operation);
  return {EventHandle(is_an_operation ? handle.serial() / kKinds : 0, handle.role()).opaque()};
}

void ChainedProfiler::release(void* joined) {
  const std::uint64_t serial = EventHandle::from(joined).serial();
  if (Slot& slot = slots_[serial % slots_.size()]; slot.serial == serial) slot.is_open = false;
}

}  // namespace echelon::plugin
