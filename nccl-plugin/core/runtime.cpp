#include "nccl-plugin/core/runtime.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>

#include "nccl-plugin/base/log.h"
#include "nccl-plugin/tcp/tcp_transport.h"
#include "nccl-plugin/verbs/verbs_transport.h"
#include "scheduler/base/text.h"

namespace echelon::plugin {
namespace {

std::unique_ptr<Transport> choose_transport(const Settings& settings) {
  if (settings.transport == TransportChoice::tcp) return make_tcp_transport(settings);
  try {
    return make_verbs_transport(settings);
  } catch (const NoRdmaDevice& absent) {
    if (settings.transport == TransportChoice::verbs) throw;
    log_warning(fmt::format("{}. Using TCP; set ECHELON_TRANSPORT=tcp to choose it without this warning.",
                            absent.what()));
    return make_tcp_transport(settings);
  }
}

bool default_profiler_exists() {
  void* library = dlopen("libnccl-profiler.so", RTLD_LAZY | RTLD_LOCAL);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

/// Makes sure that NCCL finds our profiler half unless the user has a profiler of their own, and
/// says how sends will be tagged.
std::string claim_profiler_slot(int net_version) {
  constexpr const char* kVariable = "NCCL_PROFILER_PLUGIN";
  const auto chosen = environment(kVariable);
  if (chosen ? chosen->find("echelon") == std::string::npos : default_profiler_exists()) {
    return "sends untagged if NCCL loads the profiler " + quote(chosen.value_or("libnccl-profiler.so"));
  }
  // Before 2.28, NCCL looks for a profiler only where this variable points. It has not looked yet,
  // and the loader resolves the bare name to this library, wherever it came from.
  if (net_version <= 10) setenv(kVariable, "libnccl-net-echelon.so", 0);
  return net_version >= 9 ? "sends tagged by profiler events"
                          : "sends tagged by profiler events from NCCL 2.23";
}

}  // namespace

Runtime& Runtime::instance() {
  static Runtime& runtime = *new Runtime;
  return runtime;
}

void Runtime::start_network(int net_version, abi::ProfilerCallback callback) {
  const std::lock_guard lock(start_mutex_);
  tagger_.set_callback(callback);
  if (network_ != nullptr) return;
  network_ = new Network(choose_transport(settings_), settings_, tagger_);
  const int classes = settings_.traffic_classes();
  log_info(fmt::format("net v{}; {}; {} traffic class{}; {}; {}", net_version, network().summary(), classes,
                       classes == 1 ? "" : "es", claim_profiler_slot(net_version), tagger_.order_source()));
}

Network& Runtime::network() {
  Network* network = network_;
  if (network == nullptr)
    throw Failure(abi::Result::invalid_usage, "the plugin was called before its init succeeded");
  return *network;
}

}  // namespace echelon::plugin
