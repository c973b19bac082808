// The packet model, against closed forms and what must always hold.

#include <gmock/gmock.h>

#include <regex>

#include "base/input_error.h"
#include "sim/packet/packet_network.h"
#include "tests/sim/simulated.h"
#include "workload/scenario/topology_writer.h"

namespace echelon::sim {
namespace {

using ::testing::AllOf;
using ::testing::Gt;
using ::testing::HasSubstr;
using ::testing::Lt;

constexpr double kNicBytes = 50e9;

/// One job, on hosts with 400 Gbit/s each.
struct InPackets {
  InPackets(const std::string& topology, const std::string& tasks, std::optional<std::size_t> paths = 1)
      : scenario(parse_scenario(
            testing::job_of(
                tasks, "topology: {generate: leaf-spine, nic: {rate: 400G, latency: 1us}, " + topology + "}"),
            "s.yaml")),
        model(scenario, {}, true, {paths, 0, true}) {}

  Outcome run(const Scheduling& scheduling = {}, int warm_up = 0) const {
    Trial trial = Trial::of(model);
    trial.detailed = true;
    trial.warm_up = warm_up;
    return simulate(model, scheduling, trial);
  }
  double end() const { return run().end.count(); }

  const LinkCounters& on(const Outcome& outcome, const std::string& name) const {
    LinkIndex link = 0;
    while (link < outcome.links.size() && scenario.topology.name_of(link) != name) ++link;
    return outcome.links.at(link);
  }

  Scenario scenario;
  Model model;
};

std::uint64_t total(const Outcome& outcome, std::uint64_t LinkCounters::*counter) {
  std::uint64_t sum = 0;
  for (const LinkCounters& link : outcome.links) sum += link.*counter;
  return sum;
}

std::string send(int from, int to, const std::string& size, const std::string& more = "") {
  return fmt::format("{{id: s{0}_{1}, send: {2}, ranks: [{0}, {1}], comm: c{0}_{1}{3}}}, ", from, to, size,
                     more);
}

std::string incast(int senders, const std::string& size) {
  std::string tasks;
  for (int rank = 1; rank <= senders; ++rank) tasks += send(rank, 0, size);
  return tasks;
}

TEST(Packets, LoneOperationsTakeTheirClosedForms) {
  constexpr double kSize = 800e6;
  // The bytes that the busiest NIC sends, over the size.
  const std::vector<std::pair<std::string, double>> kinds = {
      {"allreduce", 2 * 7.0 / 8}, {"allgather", 7.0 / 8}, {"reducescatter", 7.0 / 8},
      {"alltoall", 7.0 / 8},      {"broadcast", 1},       {"reduce", 1}};
  for (const std::string fabric : {"congestion_control: none", "preset: infiniband"}) {
    for (const auto& [kind, share] : kinds) {
      const InPackets job("hosts: 8, hosts_per_leaf: 8, fabric: {" + fabric + "}",
                          "{id: x, " + kind + ": 800MB, ranks: [0, 1, 2, 3, 4, 5, 6, 7]}");
      // A chain's first two messages cross six more hops, each at the NIC's rate.
      const double filling = share == 1 ? 6 * (1 << 20) / kNicBytes : 0;
      EXPECT_NEAR(job.end() / (share * kSize / kNicBytes + filling), 1, 0.01) << kind << ", " << fabric;
    }
  }
  EXPECT_NEAR(InPackets("hosts_per_leaf: 1, spines: 1", send(0, 1, "800MB")).end() / (kSize / kNicBytes), 1,
              0.01);
}

TEST(Packets, TreesAndHostsOfSeveralGpusTakeWhatTheFlowModelSays) {
  for (const std::string nccl : {"allreduce: ring", "allreduce: tree", "allreduce: tree, nvls: true"}) {
    const InPackets job(
        "hosts: 4, host: {gpus: 4, nics: 2, nvlink: 200GB/s}, fabric: {congestion_control: none}, nccl: {" +
            nccl + "}",
        "{id: x, allreduce: 1600MB, ranks: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]}");
    EXPECT_NEAR(job.end() / Model(job.scenario).jobs()[0].uncontended().count(), 1, 0.01) << nccl;
  }
}

TEST(Packets, ATrainCrossesFourLinksAsItsPacketsWould) {
  // One message of 32 packets. Each later link adds a packet's time, and the proxies add nearly nothing.
  const double expected = 4e-6 + (32 + 3) * 4096 / kNicBytes;
  for (const int train : {1, 8, 32}) {
    const InPackets job(fmt::format("hosts_per_leaf: 1, spines: 1, nccl: {{channels: 1}}, fabric: {{train: "
                                    "{}, proxy: {{period: 100ns}}}}",
                                    train),
                        send(0, 1, "128KiB"));
    EXPECT_THAT(job.end() - expected, AllOf(Gt(0), Lt(0.2e-6))) << train;
  }
}

TEST(Packets, ASendToAnotherSiteMovesOneWindowInARoundTrip) {
  const InPackets job("hosts: 2, sites: {count: 2, rate: 400G, latency: 5ms}", send(0, 1, "200MiB"));
  EXPECT_NEAR(job.end() / (99.5 * 10e-3), 1, 0.01);
}

TEST(Packets, ASmallRingWaitsForEachOfItsSteps) {
  const InPackets job("hosts: 4, hosts_per_leaf: 1, spines: 1, switch_latency: 1ms",
                      "{id: x, allreduce: 4kB, ranks: [0, 1, 2, 3]}");
  EXPECT_NEAR(job.end() / (6 * 2e-3), 1, 0.01);
}

TEST(Packets, BytesAreConservedAndNoneIsDroppedUnderFlowControl) {
  std::uint64_t pauses = 0;
  std::uint64_t drops = 0;
  for (unsigned seed = 0; seed < 36; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const auto any_of = [&](const std::vector<std::string>& choices) {
      return choices[random() % choices.size()];
    };
    const std::string& control = kFlowControlNames[seed % 3];
    std::string topology =
        fmt::format("hosts: 8, hosts_per_leaf: 4, routing: {}, ", kRoutingNames[seed / 3 % 3]);
    topology += "spines: " + any_of({"1", "2", "4"});
    topology += ", oversubscription: " + any_of({"0.5", "1", "4"});
    topology += ", switch_latency: " + any_of({"0", "1us", "20us"});
    topology +=
        ", fabric: {timeout: 20ms, flow_control: " + control + ", buffer: " + any_of({"256kB", "2MB", "8MB"});
    topology += ", congestion_control: " + any_of({"dcqcn", "none"});
    topology += any_of({"}", ", weights: [3, 1]}"});
    std::string tasks =
        "{id: all, compute: 0, rank: 7}, {id: ring, allgather: 1400kB, ranks: [1, 4, 2, 5, 3, 6, 7]}, ";
    std::vector<double> sent(8, 1.2e6), received(8, 1.2e6);
    sent[0] = received[0] = 0;
    for (int from = 1; from < 8; ++from) {
      const int to = random() % 3 == 0 ? from % 7 + 1 : 0;
      const int bytes = 2 * static_cast<int>(1 + random() % 2'000'000);
      tasks += send(from, to, std::to_string(bytes));
      sent[from] += bytes;
      received[to] += bytes;
    }
    const InPackets job(topology, tasks, seed % 2 == 0 ? 1 : 4);
    const Outcome outcome = job.run(fixed_rule(Policy::static_classes, job.model, 1 + seed / 9 % 2), 1);
    ASSERT_TRUE(outcome.jobs[0].finished);
    pauses += total(outcome, &LinkCounters::pauses);
    drops += total(outcome, &LinkCounters::drops);
    if (control != "none") EXPECT_EQ(total(outcome, &LinkCounters::drops), 0U);
    for (int host = 0; host < 8; ++host) {
      const LinkCounters& out = job.on(outcome, fmt::format("h{} -> leaf{}", host, host / 4));
      const LinkCounters& in = job.on(outcome, fmt::format("leaf{} -> h{}", host / 4, host));
      for (const auto& [link, bytes] : {std::pair(out, sent[host]), {in, received[host]}}) {
        EXPECT_GE(link.bytes, bytes);
        EXPECT_LE(link.bytes, bytes + (control == "none" ? 4096.0 * link.retransmissions : 0));
      }
    }
  }
  EXPECT_GT(pauses, 0U);
  EXPECT_GT(drops, 0U);
}

TEST(Packets, EqualSeedsGiveEqualRuns) {
  InPackets job("hosts: 8, hosts_per_leaf: 4", incast(7, "20MB"), 4);
  const double first = job.end();
  EXPECT_EQ(job.end(), first);
  job.scenario.hardware.seed = 2;
  EXPECT_NE(job.end(), first);
}

TEST(Packets, PausesHoldUpAFlowThatOnlySharesALinkWithAnIncast) {
  const auto end_of_the_bystander = [](const std::string& fabric) {
    std::string tasks = send(11, 1, "40MB");
    for (const int sender : {2, 3, 4, 5, 6, 7, 8}) tasks += send(sender, 0, "60MB");
    const InPackets job(
        "hosts: 12, hosts_per_leaf: 6, spines: 1, fabric: {congestion_control: none, " + fabric + "}", tasks);
    return job.run().jobs[0].first_ends[0];
  };
  EXPECT_NEAR(end_of_the_bystander("buffer: 1GB") / (40e6 / kNicBytes), 1, 0.03);
  EXPECT_GT(end_of_the_bystander("buffer: 4MB") / (40e6 / kNicBytes), 2);
}

TEST(Packets, DcqcnMarksAnIncastAndSparesItMostPauses) {
  const auto run = [](const std::string& control) {
    return InPackets(
               "hosts: 8, hosts_per_leaf: 8, fabric: {buffer: 16MB, congestion_control: " + control + "}",
               incast(7, "100MB"))
        .run();
  };
  const Outcome with = run("dcqcn"), without = run("none");
  EXPECT_GT(total(with, &LinkCounters::marks), 0U);
  EXPECT_EQ(total(without, &LinkCounters::marks), 0U);
  EXPECT_LT(5 * total(with, &LinkCounters::pauses), total(without, &LinkCounters::pauses));
  EXPECT_NEAR(without.end.count() / (700e6 / kNicBytes), 1, 0.01);
}

TEST(Packets, DcqcnHalvesAQueuePairThatWasAtFullRateAndThenRecovers) {
  const DcqcnRules rules;
  const Picoseconds step = picoseconds_of(rules.increase_interval);
  Dcqcn rate(rules, {400e9});
  for (const Picoseconds start : {Picoseconds{0}, 100 * step}) {
    rate.on_notification(start);
    EXPECT_EQ(rate.share(start + step - 1), 0.5);
    EXPECT_EQ(rate.share(start + step), 0.75);
    EXPECT_EQ(rate.share(start + 20 * step), 1);
  }
}

TEST(Packets, ClassesShareALinkStrictlyOrByWeight) {
  const auto share_of_the_first = [](const std::string& weights) {
    const InPackets job("hosts: 3, fabric: {congestion_control: none" + weights + "}",
                        send(1, 0, "100MB") + send(2, 0, "200MB"));
    Scheduling scheduling{.classes = 2, .orders = {JobOrder::fair(job.model.jobs()[0].timeline)}};
    scheduling.orders[0].services[1].traffic_class = 1;
    return 100e6 / kNicBytes / job.run(scheduling).jobs[0].first_ends[0];
  };
  EXPECT_NEAR(share_of_the_first(""), 1, 0.01);
  EXPECT_NEAR(share_of_the_first(", weights: [3, 1]"), 0.75, 0.01);
}

TEST(Packets, TheGateLetsASendOvertakeAndKeepsTheNicFull) {
  const InPackets job("hosts: 3", send(0, 1, "100MB") + "{id: bulk, allreduce: 400MB, ranks: [0, 2]}");
  const Outcome fair = job.run(), ordered = job.run(fixed_rule(Policy::static_classes, job.model, 1), 5);
  EXPECT_GT(fair.jobs[0].first_ends[0] / (100e6 / kNicBytes), 1.9);
  EXPECT_LT(ordered.jobs[0].first_ends[0] / (100e6 / kNicBytes), 1.15);
  EXPECT_LT(ordered.end / fair.end, 1.02);
}

TEST(Packets, TheLearnersFindAnOrderThatHelps) {
  const InPackets job("hosts: 3", "{id: start, allreduce: 4, ranks: [0, 1, 2]}, " +
                                      send(0, 1, "500MB", ", after: start") +
                                      "{id: bulk, allreduce: 1GB, ranks: [0, 2], after: start}, {id: next, "
                                      "compute: 20ms, rank: 1, after: s0_1}");
  const Scheduling learning{.classes = 1, .learns = true};
  EXPECT_NEAR(job.run(learning).end / job.run().end, 1, 0.01);
  EXPECT_GT(job.run().end / job.run(learning, 40).end, 1.2);
}

TEST(Packets, ALostPacketAndAllBehindItGoAgain) {
  const InPackets job("hosts: 2, fabric: {timeout: 1ms, faults: [{between: [h1, leaf0], loss: 0.1%}]}",
                      send(0, 1, "100MB"));
  const Outcome outcome = job.run();
  const LinkCounters& lossy = job.on(outcome, "leaf0 -> h1");
  EXPECT_THAT(lossy.drops, AllOf(Gt(10U), Lt(60U)));
  EXPECT_GT(lossy.retransmissions, 10 * lossy.drops);
}

TEST(Packets, ALinkIsSlowFromOneSetTimeToAnother) {
  const InPackets job(
      "hosts: 2, fabric: {congestion_control: none, faults: [{between: [h1, leaf0], at: 2ms, until: 6ms, "
      "speed: 25%}]}",
      send(0, 1, "400MB"));
  EXPECT_NEAR(job.run({}, 2).end.count() / 11e-3, 1, 0.01);
}

TEST(Packets, AfterALinkFailsNcclWaitsForItsTimeoutAndThePluginDoesNot) {
  std::string tasks;
  for (int rank = 0; rank < 4; ++rank) tasks += send(rank, rank + 4, "100MB");
  const auto with = [&](const std::string& fault, std::optional<std::size_t> paths) {
    return InPackets(
               "hosts: 8, hosts_per_leaf: 4, spines: 2, fabric: {faults: [{between: [leaf0, spine0], at: "
               "1ms, " +
                   fault + "}]}",
               tasks, paths)
        .end();
  };
  EXPECT_NEAR(with("down: true", 1), 4.3, 0.05);
  EXPECT_LT(with("down: true", std::nullopt), 0.5);
  EXPECT_LT(with("loss: 100%", std::nullopt), 1.5);
  EXPECT_THAT([&] { with("loss: 100%", 1); },
              ::testing::ThrowsMessage<InputError>(HasSubstr("the job would fail")));
}

TEST(Packets, TheWindowOfSeveralPathsLastsUntilASlowProxysNextPass) {
  for (const std::string period : {"4us", "20us", "50us"}) {
    const auto end_with = [&](std::size_t paths) {
      return InPackets("hosts: 2, fabric: {proxy: {period: " + period + "}}",
                       "{id: x, allreduce: 2GB, ranks: [0, 1]}", paths)
          .run({}, 4)
          .end;
    };
    EXPECT_GT(end_with(1) / end_with(8), 0.9) << period;
  }
}

TEST(Packets, SprayedPacketsGetThroughALossyLinkInTheEnd) {
  const InPackets job(
      "hosts: 2, hosts_per_leaf: 1, spines: 2, routing: spraying, fabric: {faults: [{between: [leaf0, "
      "spine1], loss: 5%}]}",
      send(0, 1, "2MB"), std::nullopt);
  EXPECT_TRUE(job.run().jobs[0].finished);
}

TEST(Packets, ADeadlockOfFlowControlIsNamed) {
  std::string links, tasks;
  for (int host = 0; host < 5; ++host) {
    links += fmt::format("{{between: [h{0}, s{0}], rate: 100G}}, {{between: [s{0}, s{1}], rate: 100G}}, ",
                         host, (host + 1) % 5);
    tasks += send(host, (host + 2) % 5, "50MB");
  }
  const Scenario scenario =
      parse_scenario(testing::job_of(tasks,
                                     "topology: {hosts: [h0, h1, h2, h3, h4], switches: [s0, s1, s2, s3, "
                                     "s4], fabric: {preset: infiniband}, links: [" +
                                         links + "]}"),
                     "s.yaml");
  const Model model(scenario, {}, true, {1, 0, true});
  EXPECT_THAT([&] { simulate(model, {}, Trial::of(model)); },
              ::testing::ThrowsMessage<InputError>(HasSubstr("deadlocked")));
}

TEST(Packets, AWrittenTopologyKeepsItsFabric) {
  const std::string tasks = incast(3, "8MB");
  const InPackets job(
      "hosts: 4, fabric: {mtu: 2048, train: 4, buffer: 2MB, weights: [2, 1], timeout: 1ms, reroute: 1ms, "
      "ecn: {min: 20kB, max: 80kB, probability: 5%}, dcqcn: {increase_interval: 55us, gain: 1%, additive: "
      "1G}, "
      "proxy: {period: 9us, pause: 50us, pause_every: 200us}, faults: [{between: [h0, leaf0], at: 20us, "
      "until: 90us, speed: 50%}]}",
      tasks);
  std::string written = "topology:\n  " + topology_as_yaml(job.scenario.topology);
  written = std::regex_replace(written, std::regex("\n(?!  version)"), "\n  ");
  const Scenario again = parse_scenario(testing::job_of(tasks, written), "s.yaml");
  const Model model(again, {}, true, {1, 0, true});
  EXPECT_EQ(simulate(model, {}, Trial::of(model)).end.count(), job.end());
}

/// Two jobs send across two spines without end. Returns what the second has sent from 0.2 s to 0.3 s.
double bytes_of_a_neighbour(std::uint64_t draw, const std::string& control,
                            std::optional<std::size_t> paths_of_the_first) {
  const std::string tasks = "tasks: [" + send(0, 2, "1TB") + send(1, 3, "1TB") + "]";
  const Scenario scenario = parse_scenario(
      "topology: {generate: leaf-spine, hosts: 8, hosts_per_leaf: 4, nic: {rate: 100G, latency: 1us}, "
      "fabric: {congestion_control: " +
          control +
          "}}\n"
          "jobs: [{name: a, placement: [h0, h1, h4, h5], " +
          tasks + "}, {name: b, placement: [h2, h3, h6, h7], " + tasks + "}]",
      "s.yaml");
  const Model model(scenario, {}, true, {1, draw, true});
  PacketNetwork network(scenario.topology, model.traffic(), {1, {{false, paths_of_the_first}, {}}});
  for (std::uint32_t flow = 0; flow < 4; ++flow)
    network.start(model.traffic().flows[flow], 1e12, {}, {flow, false, flow / 2, flow}, 0);
  const auto left_at = [&](double time) {
    network.next_event(time);
    return network.remaining(2, time) + network.remaining(3, time);
  };
  const double before = left_at(0.2);
  return before - left_at(0.3);
}

TEST(Packets, ANeighbourThatDoesNotSpreadKeepsItsSpeed) {
  for (const std::string control : {"none", "dcqcn"}) {
    for (std::uint64_t draw = 0; draw < 2; ++draw) {
      EXPECT_GT(bytes_of_a_neighbour(draw, control, std::nullopt) / bytes_of_a_neighbour(draw, control, 1),
                0.98)
          << control << ", draw " << draw;
    }
  }
}

}  // namespace
}  // namespace echelon::sim
