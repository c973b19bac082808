#include "nccl-plugin/transport/verbs/library.h"

#include <fmt/core.h>
#include <sys/resource.h>

namespace echelon::plugin {
namespace {

template <typename Function>
void find(void* library, const char* name, Function& function) {
  look_for(library, name, "IBVERBS_1.1", function);
  if (function == nullptr) throw NoRdmaDevice(fmt::format("libibverbs.so.1 lacks {}", name));
}

VerbsLibrary load() {
  void* library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw NoRdmaDevice("libibverbs.so.1 cannot be loaded");
  VerbsLibrary calls{};
  find(library, "ibv_get_device_list", calls.get_device_list);
  find(library, "ibv_free_device_list", calls.free_device_list);
  find(library, "ibv_open_device", calls.open_device);
  find(library, "ibv_close_device", calls.close_device);
  find(library, "ibv_query_device", calls.query_device);
  find(library, "ibv_query_port", calls.query_port);
  find(library, "ibv_query_gid", calls.query_gid);
  find(library, "ibv_alloc_pd", calls.alloc_pd);
  find(library, "ibv_dealloc_pd", calls.dealloc_pd);
  find(library, "ibv_reg_mr", calls.reg_mr);
  find(library, "ibv_dereg_mr", calls.dereg_mr);
  find(library, "ibv_create_cq", calls.create_cq);
  find(library, "ibv_destroy_cq", calls.destroy_cq);
  find(library, "ibv_create_qp", calls.create_qp);
  find(library, "ibv_modify_qp", calls.modify_qp);
  find(library, "ibv_destroy_qp", calls.destroy_qp);
  find(library, "ibv_wc_status_str", calls.wc_status_str);
  find(library, "ibv_get_async_event", calls.get_async_event);
  find(library, "ibv_ack_async_event", calls.ack_async_event);
  find(library, "ibv_event_type_str", calls.event_type_str);
  look_for(library, "ibv_reg_mr_iova2", "IBVERBS_1.8", calls.reg_mr_iova2);
  look_for(library, "ibv_query_ece", "IBVERBS_1.10", calls.query_ece);
  look_for(library, "ibv_set_ece", "IBVERBS_1.10", calls.set_ece);
  look_for(library, "ibv_reg_dmabuf_mr", "IBVERBS_1.12", calls.reg_dmabuf_mr);

  // Kernels from 5.12 copy pinned pages at a fork. Older ones must keep them from the child, which
  // also takes away whatever else shares those pages; so ask only where it is needed.
  const auto fork_status = reinterpret_cast<int (*)()>(dlsym(library, "ibv_is_fork_initialized"));
  constexpr int kForkUnneeded = 2;
  if (fork_status == nullptr || fork_status() != kForkUnneeded) {
    decltype(&ibv_fork_init) fork_init = nullptr;
    find(library, "ibv_fork_init", fork_init);
    fork_init();
  }
  return calls;
}

}  // namespace

const VerbsLibrary& verbs() {
  static const VerbsLibrary library = load();
  return library;
}

Failure pinning_failure(const std::string& action, int error) {
  rlimit limit{};
  if ((error != ENOMEM && error != EPERM) || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
      limit.rlim_cur == RLIM_INFINITY) {
    return system_failure(action, error);
  }
  return {
      abi::Result::system_error,
      fmt::format(
          "cannot {}: {}. The locked-memory limit is {} KiB; lift it with 'ulimit -l unlimited', Docker's "
          "'--ulimit memlock=-1' or systemd's 'LimitMEMLOCK=infinity'",
          action, error_text(error), limit.rlim_cur / 1024)};
}

}  // namespace echelon::plugin
