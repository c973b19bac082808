// What a rank's connections cost in an all-to-all among many, in the plugin or in NCCL's own transport.

#include <fmt/core.h>
#include <sys/resource.h>

#include <array>

#include "tests/rig/programs.h"
#include "tests/rig/resources.h"
#include "tests/rig/through_the_abi.h"

namespace echelon::rig {

int run_footprint(const Options& options) {
  return run_processes(options, {{}}, [&](int, const Nccl&) {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    const char* built_in = std::getenv("NCCL_NET");
    const std::string name = built_in != nullptr ? built_in : "Echelon";
    driver::Net& net = name == "Echelon"
                           ? open_the_plugin()
                           : open_built_in(options.nccl, name == "IB" ? "ncclNetIb" : "ncclNetSocket");
    std::vector<std::byte> source(options.sizes.at(0)), sink(source.size());
    const Resources before = Resources::of_this_process();
    for (int peer = 0; peer < options.iterations; ++peer) {
      const auto [sender, receiver] = connect_to_itself(net);
      const driver::Message out{source.data(), source.size(),
                                net.register_memory(sender, source.data(), source.size())};
      const std::array in{
          driver::Message{sink.data(), sink.size(), net.register_memory(receiver, sink.data(), sink.size())}};
      void* send = nullptr;
      void* receive = nullptr;
      for (bool has_sent = false, has_received = false; !has_sent || !has_received;) {
        if (receive == nullptr) receive = net.receive(receiver, in, nullptr);
        if (send == nullptr) send = net.send(sender, out, nullptr);
        has_sent = has_sent || (send != nullptr && net.test(send, nullptr));
        has_received = has_received || (receive != nullptr && net.test(receive, nullptr));
      }
    }
    fmt::print("{}\n", nlohmann::json{{"before", before}, {"after", Resources::of_this_process()}}.dump());
    std::fflush(stdout);
    _exit(0);
  });
}

}  // namespace echelon::rig
