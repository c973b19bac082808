#pragma once

#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <memory>

#include "nccl-plugin/transport/verbs/no_rdma_device.h"

namespace echelon::plugin {

/// libibverbs, loaded at run time so that the plugin also loads where it is absent. Posting and
/// polling are inline in its header and need no symbols.
struct VerbsLibrary {
  decltype(&ibv_get_device_list) get_device_list;
  decltype(&ibv_free_device_list) free_device_list;
  decltype(&ibv_open_device) open_device;
  decltype(&ibv_close_device) close_device;
  decltype(&ibv_query_device) query_device;
  int (*query_port)(ibv_context*, std::uint8_t, ibv_port_attr*);
  decltype(&ibv_query_gid) query_gid;
  decltype(&ibv_alloc_pd) alloc_pd;
  decltype(&ibv_dealloc_pd) dealloc_pd;
  ibv_mr* (*reg_mr)(ibv_pd*, void*, std::size_t, int);
  decltype(&ibv_dereg_mr) dereg_mr;
  decltype(&ibv_create_cq) create_cq;
  decltype(&ibv_destroy_cq) destroy_cq;
  decltype(&ibv_create_qp) create_qp;
  decltype(&ibv_modify_qp) modify_qp;
  decltype(&ibv_destroy_qp) destroy_qp;
  decltype(&ibv_wc_status_str) wc_status_str;
  decltype(&ibv_get_async_event) get_async_event;
  decltype(&ibv_ack_async_event) ack_async_event;
  decltype(&ibv_event_type_str) event_type_str;

  // Null in older releases.
  decltype(&ibv_reg_mr_iova2) reg_mr_iova2;
  decltype(&ibv_reg_dmabuf_mr) reg_dmabuf_mr;
  decltype(&ibv_query_ece) query_ece;
  decltype(&ibv_set_ece) set_ece;
};

/// Leaves `function` null if the library lacks it.
template <typename Function>
void look_for(void* library, const char* name, const char* version, Function& function) {
  function = reinterpret_cast<Function>(dlvsym(library, name, version));
}

/// Throws NoRdmaDevice when the library cannot be loaded.
const VerbsLibrary& verbs();

template <auto Destroy>
struct VerbsRelease {
  void operator()(auto* object) const noexcept { (verbs().*Destroy)(object); }
};

using DeviceList = std::unique_ptr<ibv_device*[], VerbsRelease<&VerbsLibrary::free_device_list>>;
using DeviceContext = std::unique_ptr<ibv_context, VerbsRelease<&VerbsLibrary::close_device>>;
using ProtectionDomain = std::unique_ptr<ibv_pd, VerbsRelease<&VerbsLibrary::dealloc_pd>>;
using MemoryRegion = std::unique_ptr<ibv_mr, VerbsRelease<&VerbsLibrary::dereg_mr>>;
using CompletionQueue = std::unique_ptr<ibv_cq, VerbsRelease<&VerbsLibrary::destroy_cq>>;
using QueuePair = std::unique_ptr<ibv_qp, VerbsRelease<&VerbsLibrary::destroy_qp>>;

/// The failure of a call that pins memory. Where the locked-memory limit may be the cause, it
/// gives the limit and the remedy.
Failure pinning_failure(const std::string& action, int error);

}  // namespace echelon::plugin
