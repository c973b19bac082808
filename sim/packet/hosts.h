#pragma once

#include <tuple>

#include "sim/packet/channel.h"

namespace echelon::sim {

/// The jobs' processes: each GPU's proxy thread, its share of the plugin, and its channels. All are made when
/// they are first used, and last as long as this does.
class Hosts {
 public:
  /// What the plugin does for a job.
  struct Plugin {
    bool orders = false;
    std::optional<std::size_t> paths = 1;  ///< As ECHELON_PATHS, and empty for auto.
  };

  /// `plugins` are by job.
  Hosts(Nics& nics, const Traffic& traffic, std::span<const Plugin> plugins)
      : nics_(nics), traffic_(traffic), plugins_(plugins) {}

  Channel& channel_for(const Network::Origin& origin, const Hop& hop, int number);

 private:
  /// A job and a GPU, or a job and a NIC.
  using Key = std::pair<std::uint32_t, std::uint32_t>;

  struct Process {
    explicit Process(Nics& nics) : proxy(nics.topology.fabric.proxy, nics.events) {}

    Proxy proxy;
    std::optional<Gate> gate;
    std::optional<NicPaths> paths;
  };

  struct SharedNic {
    GateTable table;
    std::size_t processes = 0;
  };

  Process& process_on(std::uint32_t job, GpuIndex gpu);
  void load_the_plugin(Process& process, std::uint32_t job, NodeIndex nic);

  Nics& nics_;
  const Traffic& traffic_;
  const std::span<const Plugin> plugins_;
  std::map<Key, SharedNic> shared_nics_;
  std::map<Key, Process> processes_;
  // By job, communicator, use, both GPUs, and the first queue pair's hash.
  std::map<std::tuple<std::uint32_t, std::uint32_t, std::uint32_t, GpuIndex, GpuIndex, std::uint64_t>,
           Channel>
      channels_;
};

}  // namespace echelon::sim
