#include "nccl-plugin/shim/runtime.h"

#include <fmt/core.h>

#include <cstdlib>

#include "base/text.h"
#include "nccl-plugin/base/log.h"
#include "nccl-plugin/base/path_events.h"
#include "nccl-plugin/shim/chained_profiler.h"
#include "nccl-plugin/transport/packet/packet_transport.h"
#include "nccl-plugin/transport/tcp/tcp_transport.h"
#include "nccl-plugin/transport/vendor/vendor_transport.h"
#include "nccl-plugin/transport/verbs/verbs_transport.h"

namespace echelon::plugin {
namespace {

std::unique_ptr<Transport> choose_transport(const Settings& settings, const Runtime::Start& start) {
  if (settings.transport == TransportChoice::vendor)
    return make_vendor_transport(settings, start.net_version, start.logger, start.callback);
  if (settings.transport == TransportChoice::dpdk) return make_packet_transport(settings);
  if (settings.transport == TransportChoice::tcp) return make_tcp_transport(settings);
  try {
    return make_verbs_transport(settings, start.net_version);
  } catch (const NoRdmaDevice& absent) {
    if (settings.transport == TransportChoice::verbs) throw;
    log_warning(fmt::format("{}. Using TCP; set ECHELON_TRANSPORT=tcp to choose it without this warning.",
                            absent.what()));
    return make_tcp_transport(settings);
  }
}

/// Makes sure that NCCL finds our profiler half, with the user's own behind it, and says how sends will be
/// tagged.
std::string claim_profiler_slot(int net_version, const Settings& settings) {
  constexpr const char* kVariable = "NCCL_PROFILER_PLUGIN";
  const std::string chosen = environment(kVariable).value_or("");
  if (lowercase(chosen) == "none") return "sends untagged, as NCCL_PROFILER_PLUGIN is none";
  const bool is_ours = chosen.find("echelon", chosen.rfind('/') + 1) != std::string::npos;
  const std::string theirs = !settings.profiler.empty() || is_ours ? settings.profiler : chosen;
  const ChainedProfiler* chained = ChainedProfiler::load(theirs);
  if (chained == nullptr && !theirs.empty()) {
    log_warning(fmt::format(
        "the profiler {} cannot be loaded, or has no interface from v1 to v7, so it is not chained",
        quote(theirs)));
    if (theirs == chosen) return "sends untagged if NCCL loads that profiler";
  }
  // Before 2.28, NCCL looks for a profiler only where this variable points. It has not looked yet,
  // and the loader resolves the bare name to this library, wherever it came from.
  if (!is_ours && (net_version <= 10 || chained != nullptr)) setenv(kVariable, "libnccl-net-echelon.so", 1);
  // Children inherit that, so they must be told of theirs too.
  if (chained != nullptr) setenv("ECHELON_PROFILER", chained->file().c_str(), 0);
  return std::string(net_version >= 9 ? "sends tagged by profiler events"
                                      : "sends tagged by profiler events from NCCL 2.23") +
         (chained != nullptr ? ", which also go to " + quote(chained->file()) : "");
}

std::string identity_in(const Settings& settings) {
  if (!settings.rank || settings.cluster_job.empty()) return "";
  return fmt::format("; rank {} of {}", *settings.rank, settings.cluster_job);
}

}  // namespace

Runtime& Runtime::instance() {
  static Runtime& runtime = *new Runtime;
  return runtime;
}

Network::Context Runtime::open_context(const Start& start) {
  constexpr int kFirstVersionWithContexts = 11;
  const std::lock_guard lock(start_mutex_);
  tagger_.set_callback(start.callback);
  if (network_ == nullptr) start_network(start);
  Transport& transport = network().transport();
  Network::Context context{transport.open_session(start.communicator, start.traffic_class),
                           start.traffic_class};
  if (start.net_version < kFirstVersionWithContexts) return only_context_ = context;
  if (open_contexts_++ == 0) may_be_reloaded_ = true;
  return context;
}

int Runtime::count_devices() {
  Transport& transport = network().transport();
  if (may_be_reloaded_.exchange(false)) transport.forget_fusions();
  return transport.device_count();
}

const Device& Runtime::device(int index) {
  may_be_reloaded_ = false;
  return network().transport().device(index);
}

std::optional<int> Runtime::fuse(const std::vector<int>& members) {
  may_be_reloaded_ = false;
  return network().transport().fuse(members);
}

void Runtime::close_context(const Network::Context& context) {
  network().drop_abandoned(context.session.get());
  const std::lock_guard lock(start_mutex_);
  --open_contexts_;
}

Network::Context Runtime::only_context() {
  const std::lock_guard lock(start_mutex_);
  return only_context_;
}

void Runtime::start_network(const Start& start) {
  const int net_version = start.net_version;
  network_ = new Network(choose_transport(settings_, start), settings_, tagger_);
  // A device of NCCL's GIN that has the same name as ours would otherwise switch GPUDirect on for both.
  if (settings_.gpu_direct == GpuDirect::off) setenv("NCCL_NET_GDR_LEVEL", "LOC", 1);
  const bool is_verbs = network().transport().id() == TransportId::verbs;
  PathEvents::are_queue_pairs = is_verbs;
  const bool may_lack_gin = net_version == 11 && is_verbs;
  const int classes = settings_.traffic_classes();
  log_info(fmt::format("net v{}; {}; {} traffic class{}; {}; {}{}{}", net_version, network().summary(),
                       classes, classes == 1 ? "" : "es", claim_profiler_slot(net_version, settings_),
                       tagger_.order_source(), may_lack_gin ? "; no GIN under NCCL 2.28.7 to 2.29.3" : "",
                       identity_in(settings_)));
}

Network& Runtime::network() {
  Network* network = network_;
  if (network == nullptr)
    throw Failure(abi::Result::invalid_usage, "the plugin was called before its init succeeded");
  return *network;
}

}  // namespace echelon::plugin
