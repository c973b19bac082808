#include "tests/standin/cuda.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tests/standin/device_memory.h"
#include "tests/standin/gpu.h"
#include "tests/standin/kernel.h"
#include "tests/standin/stream.h"

namespace echelon::standin {
namespace {

constexpr int kNotReady = 600;
constexpr int kDriverVersion = 13000;

const DeviceAbi* device_abi = nullptr;

struct Event {
  std::mutex mutex;
  Stream::Mark latest;

  Stream::Mark mark() {
    const std::lock_guard lock(mutex);
    return latest;
  }
};

bool pending(const Stream::Mark& mark) {
  return mark.valid() && mark.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

/// Small numbers name CUDA's default streams.
Stream& stream_of(Stream* stream) {
  static Stream& fallback = *new Stream;
  return reinterpret_cast<std::uintptr_t>(stream) > 2 ? *stream : fallback;
}

template <typename T>
int give(T* out, T value) {
  if (out != nullptr) *out = std::move(value);
  return 0;
}

int succeed() { return 0; }
int unsupported() { return kCudaNotSupported; }

int allocate(void** out, std::size_t size) {
  constexpr std::size_t kPage = 4096;
  return give(out, std::aligned_alloc(kPage, (size / kPage + 1) * kPage));
}

int release(void* memory) {
  std::free(memory);
  return 0;
}

int attribute(int* out, int which) {
  constexpr int kMultiprocessors = 16, kMajor = 75, kSharedMemoryOptIn = 97, kGpuDirect = 116;
  return give(out, which == kMajor               ? 8
                   : which == kGpuDirect         ? 1
                   : which == kMultiprocessors   ? 108
                   : which == kSharedMemoryOptIn ? 166912
                                                 : 0);
}

int copy_later(void* to, const void* from, std::size_t size, int kind, Stream* stream) {
  constexpr int kDeviceToHost = 2, kDeviceToDevice = 3;
  if (kind == kDeviceToHost || kind == kDeviceToDevice) {
    stream_of(stream).enqueue([=] { std::memcpy(to, from, size); });
    return 0;
  }
  // CUDA stages host data before it returns, and NCCL passes stack variables.
  const auto* bytes = static_cast<const std::byte*>(from);
  stream_of(stream).enqueue(
      [to, staged = std::vector(bytes, bytes + size)] { std::memcpy(to, staged.data(), staged.size()); });
  return 0;
}

struct LaunchConfig {
  unsigned dimensions[6];
  unsigned shared_bytes;
  Stream* stream;
};

int launch(const LaunchConfig* config, void*, void**, void** extra) {
  const auto* buffer = static_cast<const std::byte*>(extra[1]);
  std::vector arguments(buffer, buffer + *static_cast<std::size_t*>(extra[3]));
  stream_of(config->stream).enqueue([arguments = std::move(arguments)] {
    run_kernel(*device_abi, arguments);
  });
  return 0;
}

template <typename Function>
void* entry(Function function) {
  return reinterpret_cast<void*>(+function);
}

int driver_entry(const char* name, void** out) {
  const auto describe = entry([](int, const char** text) { return give(text, "stand-in GPU"); });
  const std::map<std::string, void*> entries{
      {"cuGetErrorString", describe},
      {"cuGetErrorName", describe},
      {"cuDeviceGet", entry([](int* device, int index) { return give(device, index); })},
      {"cuCtxGetDevice", entry([](int* device) { return give(device, own_gpu()); })},
      {"cuDeviceGetAttribute", entry(attribute)},
      {"cuDeviceGetUuid",
       entry([](void* uuid, int device) { return std::memset(uuid, 1 + device, 16) == nullptr ? 1 : 0; })},
      {"cuCtxGetCurrent", entry([](void** context) { return give<void*>(context, &device_abi); })},
      {"cuCtxSetCurrent", entry(succeed)},
      {"cuLaunchKernelEx", entry(launch)}};
  const auto found = entries.find(name);
  return give(out, found != entries.end() ? found->second : entry(unsupported));
}

void add_device_calls(std::map<std::string, void*>& calls, int runtime_major_version) {
  for (const char* name : {"cudaSetDevice", "cudaGetLastError", "cudaDeviceSetLimit", "cudaFuncGetAttributes",
                           "cudaFuncSetAttribute", "cudaThreadExchangeStreamCaptureMode", "cudaHostRegister",
                           "cudaHostUnregister", "cudaDeviceEnablePeerAccess", "cudaMemPoolCreate",
                           "cudaMemPoolSetAttribute", "cudaMemPoolDestroy"}) {
    calls[name] = entry(succeed);
  }
  calls["cudaGetDevice"] = entry([](int* device) { return give(device, own_gpu()); });
  calls["cudaGetDeviceCount"] = entry([](int* count) { return give(count, gpu_count()); });
  calls["cudaDriverGetVersion"] = entry([](int* version) { return give(version, kDriverVersion); });
  calls["cudaDeviceGetAttribute"] = entry(attribute);
  calls["cudaDeviceCanAccessPeer"] = entry([](int* can) { return give(can, 1); });
  calls["cudaGetErrorString"] = entry([] { return "the stand-in GPU lacks this call"; });
  calls["cudaGetFuncBySymbol"] = entry([](void** function, void* symbol) { return give(function, symbol); });
  calls["cudaDeviceGetPCIBusId"] = entry([](char* id, int size, int device) {
    return std::snprintf(id, size, "%s", pci_address(kFirstGpuBus + device).c_str()) < 0 ? 1 : 0;
  });
  calls["cudaGetDeviceProperties"] = entry([](char* properties) {
    constexpr std::size_t kShortestStruct = 728;  // It starts with the name.
    std::strncpy(properties, "stand-in", kShortestStruct);
    return 0;
  });
  calls["cudaGetDriverEntryPointByVersion"] =
      entry([](const char* name, void** out, unsigned, std::uint64_t, int* status) {
        return driver_entry(name, out) + give(status, 0);
      });
  calls["cudaGetDriverEntryPoint"] =
      runtime_major_version < 12 ? entry(driver_entry)
                                 : entry([](const char* name, void** out, std::uint64_t, int* status) {
                                     return driver_entry(name, out) + give(status, 0);
                                   });
}

void add_memory_calls(std::map<std::string, void*>& calls) {
  struct IpcHandle {
    void* memory;
    std::array<char, 56> unused;
  };
  calls["cudaHostAlloc"] = entry(allocate);
  calls["cudaFreeHost"] = entry(release);
  calls["cudaMalloc"] = calls["cudaMallocAsync"] = entry([](void** out, std::size_t size) {
    constexpr int kOutOfMemory = 2;
    return (*out = allocate_device_memory(size)) != nullptr ? 0 : kOutOfMemory;
  });
  calls["cudaFree"] = calls["cudaIpcCloseMemHandle"] = entry([](void* memory) {
    release_device_memory(memory);
    return 0;
  });
  calls["cudaIpcGetMemHandle"] =
      entry([](IpcHandle* handle, void* memory) { return give(handle, {memory}); });
  calls["cudaIpcOpenMemHandle"] = entry([](void** out, IpcHandle handle) {
    hold_device_memory(handle.memory);
    return give(out, handle.memory);
  });
  calls["cudaHostGetDevicePointer"] = entry([](void** device, void* host) { return give(device, host); });
  calls["cudaMemcpyAsync"] = entry(copy_later);
  calls["cudaMemcpy"] = entry([](void* to, const void* from, std::size_t size) {
    return std::memcpy(to, from, size) == nullptr ? 1 : 0;
  });
  calls["cudaMemset"] = entry(
      [](void* to, int value, std::size_t size) { return std::memset(to, value, size) == nullptr ? 1 : 0; });
  calls["cudaMemsetAsync"] = entry([](void* to, int value, std::size_t size, Stream* stream) {
    stream_of(stream).enqueue([=] { std::memset(to, value, size); });
    return 0;
  });
}

void add_stream_calls(std::map<std::string, void*>& calls) {
  calls["cudaStreamCreateWithFlags"] = entry([](Stream** stream) { return give(stream, new Stream); });
  calls["cudaStreamDestroy"] = entry([](Stream* stream) {
    delete stream;
    return 0;
  });
  calls["cudaStreamSynchronize"] = entry([](Stream* stream) {
    stream_of(stream).mark().wait();
    return 0;
  });
  calls["cudaStreamGetId"] = entry([](Stream* stream, Stream** id) { return give(id, stream); });
  calls["cudaStreamIsCapturing"] = calls["cudaStreamGetCaptureInfo"] =
      entry([](Stream*, int* status) { return give(status, 0); });
  calls["cudaLaunchHostFunc"] = entry([](Stream* stream, void (*function)(void*), void* argument) {
    stream_of(stream).enqueue([=] { function(argument); });
    return 0;
  });
  calls["cudaEventCreate"] = calls["cudaEventCreateWithFlags"] =
      entry([](Event** event) { return give(event, new Event); });
  calls["cudaEventDestroy"] = entry([](Event* event) {
    delete event;
    return 0;
  });
  calls["cudaEventRecord"] = entry([](Event* event, Stream* stream) {
    const std::lock_guard lock(event->mutex);
    return give(&event->latest, stream_of(stream).mark());
  });
  calls["cudaEventQuery"] = entry([](Event* event) { return pending(event->mark()) ? kNotReady : 0; });
  calls["cudaEventSynchronize"] = entry([](Event* event) {
    if (const auto mark = event->mark(); mark.valid()) mark.wait();
    return 0;
  });
  calls["cudaStreamWaitEvent"] = entry([](Stream* stream, Event* event) {
    if (const auto mark = event->mark(); pending(mark)) stream_of(stream).enqueue([mark] { mark.wait(); });
    return 0;
  });
}

}  // namespace

std::map<std::string, void*> cuda_replacements(const DeviceAbi& abi, int runtime_major_version) {
  device_abi = &abi;
  std::map<std::string, void*> calls;
  add_device_calls(calls, runtime_major_version);
  add_memory_calls(calls);
  add_stream_calls(calls);
  return calls;
}

}  // namespace echelon::standin
