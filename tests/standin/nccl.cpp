#include "tests/standin/nccl.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <cctype>
#include <cstring>
#include <stdexcept>

#include "tests/standin/cuda.h"

namespace echelon::standin {
namespace {

void* open_library(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return library;
}

int unsupported() { return kCudaNotSupported; }

/// Overwrites a function's start, in this process's private copy, with `mov rax, target; jmp rax`.
void redirect(std::uintptr_t function, void* target) {
  std::array<std::uint8_t, 12> code{0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xe0};
  std::memcpy(&code[2], &target, sizeof target);
  const std::uintptr_t page = function / 4096 * 4096;
  const auto protect = [&](int access) {
    if (mprotect(reinterpret_cast<void*>(page), function + code.size() - page, access) != 0) {
      throw std::runtime_error("NCCL's code cannot be made writable");
    }
  };
  protect(PROT_READ | PROT_WRITE);
  std::memcpy(reinterpret_cast<void*>(function), code.data(), code.size());
  protect(PROT_READ | PROT_EXEC);
}

}  // namespace

Nccl::Nccl(const std::string& path) {
  // NCCL later opens it by its bare name, and gets the one that is already loaded.
  open_library(ECHELON_STANDIN_NVML);
  void* library = open_library(path);
  const auto find = [&](const char* name, auto& function) {
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(dlsym(library, name));
    if (function == nullptr) throw std::runtime_error(path + " lacks " + name);
  };
  int (*get_version)(int*) = nullptr;
  find("ncclGetVersion", get_version);
  find("ncclGetErrorString", error_string_);
  find("ncclGetUniqueId", get_unique_id);
  find("ncclCommInitRank", init_rank);
  find("ncclCommSplit", split);
  find("ncclCommDestroy", destroy);
  find("ncclCommAbort", abort);
  find("ncclCommGetAsyncError", async_error);
  find("ncclGroupStart", group_start);
  find("ncclGroupEnd", group_end);
  find("ncclAllReduce", all_reduce);
  find("ncclReduceScatter", reduce_scatter);
  find("ncclAllGather", all_gather);
  find("ncclBroadcast", broadcast);
  find("ncclReduce", reduce);
  find("ncclSend", send);
  find("ncclRecv", receive);
  get_version(&version);

  link_map* map = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, &map);
  DebugInfo info(path);
  const auto function_ids = info.symbols_starting("ncclDevFuncRowToId").at("ncclDevFuncRowToId");
  abi_ = std::make_unique<DeviceAbi>(info, reinterpret_cast<const int*>(map->l_addr + function_ids.address),
                                     version);

  // The CUDA runtime is linked in statically, so only its symbol table leads to it.
  const auto runtime = info.symbols_starting("cuda");
  const auto replacements = cuda_replacements(*abi_, runtime.contains("cudaInitDevice") ? 12 : 11);
  for (const auto& [name, symbol] : runtime) {
    if (!symbol.is_function || symbol.size < 12 || std::isupper(name[4]) == 0) continue;
    const auto found = replacements.find(name.substr(0, name.find('_')));
    redirect(map->l_addr + symbol.address,
             found != replacements.end() ? found->second : reinterpret_cast<void*>(unsupported));
  }
}

void Nccl::check(int result) const {
  if (result != 0) throw std::runtime_error(std::string("NCCL failed: ") + error_string_(result));
}

}  // namespace echelon::standin
