// What a rank's connections cost in an all-to-all among many, in the plugin or in NCCL's own transport.

#include <fmt/core.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <array>
#include <csignal>
#include <thread>

#include "tests/rig/programs.h"
#include "tests/rig/resources.h"
#include "tests/rig/through_the_abi.h"

namespace echelon::rig {
namespace {

/// In memory that the rank shares with one peer.
struct Handles {
  std::array<sem_t, 2> has_listened;
  std::array<driver::Handle, 2> of_side;
};

Ends connect_both_ways(driver::Net& net, Handles& shared, int side) {
  void* listener = net.listen(0, shared.of_side[side]);
  sem_post(&shared.has_listened[side]);
  sem_wait(&shared.has_listened[1 - side]);
  driver::Handle handle = shared.of_side[1 - side];
  Ends ends;
  for (; ends.sender == nullptr || ends.receiver == nullptr; std::this_thread::yield()) {
    if (ends.sender == nullptr) ends.sender = net.connect(0, handle);
    if (ends.receiver == nullptr) ends.receiver = net.accept(listener);
  }
  net.close_listener(listener);
  return ends;
}

void exchange(driver::Net& net, const Ends& ends, std::span<std::byte> source, std::span<std::byte> sink) {
  const driver::Message out{source.data(), source.size(),
                            net.register_memory(ends.sender, source.data(), source.size())};
  const std::array in{driver::Message{sink.data(), sink.size(),
                                      net.register_memory(ends.receiver, sink.data(), sink.size())}};
  void* send = nullptr;
  void* receive = nullptr;
  for (bool has_sent = false, has_received = false; !has_sent || !has_received; std::this_thread::yield()) {
    if (receive == nullptr) receive = net.receive(ends.receiver, in, nullptr);
    if (send == nullptr) send = net.send(ends.sender, out, nullptr);
    has_sent = has_sent || (send != nullptr && net.test(send, nullptr));
    has_received = has_received || (receive != nullptr && net.test(receive, nullptr));
  }
}

driver::Net& open_the_net(const Options& options) {
  const char* built_in = std::getenv("NCCL_NET");
  const std::string name = built_in != nullptr ? built_in : "Echelon";
  return name == "Echelon" ? open_the_plugin()
                           : open_built_in(options.nccl, name == "IB" ? "ncclNetIb" : "ncclNetSocket");
}

}  // namespace

int run_footprint(const Options& options) {
  return run_processes(options, {{}}, [&](int, const Nccl&) {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    std::vector<std::byte> source(options.sizes.at(0)), sink(source.size());
    const int peers = options.ranks - 1;
    auto* shared = static_cast<Handles*>(mmap(nullptr, options.ranks * sizeof(Handles),
                                              PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    for (int peer = 0; peer < peers; ++peer) {
      for (sem_t& semaphore : shared[peer].has_listened) sem_init(&semaphore, 1, 0);
      if (fork() != 0) continue;
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      setenv("ECHELON_SHARED", "off", 1);  // Each stands for another host.
      driver::Net& net = open_the_net(options);
      for (int pair = peer; pair < options.iterations; pair += peers)
        exchange(net, connect_both_ways(net, shared[peer], 1), source, sink);
      while (true) pause();
    }
    driver::Net& net = open_the_net(options);
    const Resources before = Resources::of_this_process();
    for (int pair = 0; pair < options.iterations; ++pair) {
      exchange(net, peers > 0 ? connect_both_ways(net, shared[pair % peers], 0) : connect_to_itself(net),
               source, sink);
    }
    fmt::print("{}\n", nlohmann::json{{"before", before}, {"after", Resources::of_this_process()}}.dump());
    std::fflush(stdout);
    _exit(0);
  });
}

}  // namespace echelon::rig
