// soak-load SECONDS
// Keeps 64 communicators on the built library, and goes on replacing them. Prints one JSON object.

#include <fmt/core.h>
#include <unistd.h>

#include <random>

#include "base/clock.h"
#include "tests/plugin/host.h"

namespace echelon::testing {
namespace {

constexpr std::size_t kMessage = 32 << 10;

struct Communicator {
  Communicator(Host& from, Host& to)
      : context(driver::Net::open(from.library(), driver::kNewestNetVersion)),
        profiler(from.communicator()),
        link(from, to, kMessage) {}

  std::unique_ptr<driver::Net> context;
  std::unique_ptr<Profiler> profiler;
  Link link;
};

std::string holdings() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return fmt::format(R"({{"MB": {}, "threads": {}, "descriptors": {}}})", pages * getpagesize() / 1e6,
                     entries_in("/proc/self/task"), entries_in("/proc/self/fd"));
}

void soak(Seconds span) {
  const Variables settings{
      {"ECHELON_POLICY", "static"}, {"ECHELON_METRICS", "off"}, {"ECHELON_DSCP", "46,0"}};
  Host a(settings), b(settings, driver::kNewestNetVersion, 1);
  std::array<std::optional<Communicator>, 64> communicators;
  for (auto& communicator : communicators) communicator.emplace(a, b);
  std::mt19937 random(1);
  std::uint64_t replaced = 0;
  const auto run_for = [&](Seconds time) {
    for (const Seconds end = now() + time; now() < end; ++replaced) {
      communicators[random() % communicators.size()].emplace(a, b);
      for (const Operation kind : {Operation::send, Operation::allreduce}) {
        Communicator& user = *communicators[random() % communicators.size()];
        const Announced operation(*user.profiler, kind);
        user.link.transfer(kMessage, &operation);
        if (!user.link.arrived(0, kMessage)) throw std::runtime_error("a message was corrupted");
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(on_rdma() ? 400 : 25));
    }
    return holdings();
  };
  const std::string early = run_for(span / 2);
  const std::string last = run_for(span / 2);
  fmt::print(R"({{"early": {}, "last": {}, "replaced": {}}})"
             "\n",
             early, last, replaced);
}

}  // namespace
}  // namespace echelon::testing

int main(int count, char** arguments) {
  if (count != 2) return 2;
  echelon::testing::soak(echelon::Seconds{std::stod(arguments[1])});
}
