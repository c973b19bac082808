// simgrid-peer allreduce|alltoall HOSTS BYTES SPINES
// One collective in SimGrid, on a three-tier fat tree of 100 Gbit/s links with eight hosts a leaf, eight
// leaves a pod and SPINES spines a pod. Prints the simulated seconds.

#include <cstdio>
#include <simgrid/s4u.hpp>
#include <string>
#include <vector>

namespace s4u = simgrid::s4u;

namespace {

constexpr unsigned kWidth = 8;

std::vector<s4u::Host*> build_fat_tree(unsigned count, unsigned spines) {
  std::vector<s4u::Host*> hosts(count);
  const s4u::ClusterCallbacks add_host(
      [&](s4u::NetZone* zone, const std::vector<unsigned long>&, unsigned long id) {
        hosts[id] = zone->create_host("h" + std::to_string(id), 1e9)->seal();
        return std::pair<simgrid::kernel::routing::NetPoint*, simgrid::kernel::routing::NetPoint*>{
            hosts[id]->get_netpoint(), nullptr};
      });
  const s4u::FatTreeParams shape(3, {kWidth, kWidth, count / kWidth / kWidth}, {1, spines, kWidth},
                                 {1, 1, 1});
  s4u::create_fatTree_zone("tree", nullptr, shape, add_host, 100e9 / 8, 0,
                           s4u::Link::SharingPolicy::SPLITDUPLEX)
      ->seal();
  return hosts;
}

void run_ring(std::size_t rank, std::size_t ranks, std::uint64_t share) {
  static int payload = 0;
  s4u::Mailbox* own = s4u::Mailbox::by_name(std::to_string(rank));
  s4u::Mailbox* next = s4u::Mailbox::by_name(std::to_string((rank + 1) % ranks));
  for (std::size_t step = 0; step < 2 * (ranks - 1); ++step) {
    const s4u::CommPtr sending = next->put_async(&payload, share);
    own->get<int>();
    sending->wait();
  }
}

void run_all_to_all(s4u::Host* own, const std::vector<s4u::Host*>& hosts, std::uint64_t share) {
  std::vector<s4u::CommPtr> sends;
  for (s4u::Host* other : hosts) {
    if (other != own) sends.push_back(s4u::Comm::sendto_async(own, other, share));
  }
  for (const s4u::CommPtr& send : sends) send->wait();
}

}  // namespace

int main(int count, char** arguments) {
  s4u::Engine engine(&count, arguments);
  if (count != 5) return 2;
  // Plain max-min fairness, without the corrections that stand for TCP.
  for (const char* setting : {"network/model:CM02", "network/crosstraffic:0", "network/TCP-gamma:0"})
    s4u::Engine::set_config(setting);
  const bool ring = std::string(arguments[1]) == "allreduce";
  const std::vector<s4u::Host*> hosts = build_fat_tree(std::stoi(arguments[2]), std::stoi(arguments[4]));
  const std::uint64_t share = std::stoull(arguments[3]) / hosts.size();
  for (std::size_t rank = 0; rank < hosts.size(); ++rank) {
    s4u::Actor::create("rank", hosts[rank], [&, rank] {
      ring ? run_ring(rank, hosts.size(), share) : run_all_to_all(hosts[rank], hosts, share);
    });
  }
  engine.run();
  std::printf("%.12g\n", s4u::Engine::get_clock());
}
