// A connection is slow if, while it has bytes on their way, it delivers far fewer than those that carry the
// like. One that waits for a late rank usually has none on their way.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <set>

#include "base/text.h"
#include "sim/diagnose/diagnosis.h"

namespace echelon::sim {
namespace {

using End = LinkSpeed::End;

/// Fewer say little of a rate.
constexpr std::uint64_t kFewestBytes = 1 << 20;

/// A communicator's ranks, and the kind and rough size of its largest operation.
using Load = std::tuple<int, Operation, int>;

std::map<std::uint64_t, Load> loads_of(const RecordedJob& job) {
  std::map<std::uint64_t, std::pair<Bytes, Operation>> largest;
  for (const RecordedRank& rank : job.ranks) {
    for (const Recording::Call& call : rank.calls) {
      const Recording::Communicator* communicator =
          call.sent.count > 0 ? rank.communicator_of(call) : nullptr;
      if (communicator == nullptr) continue;
      auto& own = largest[communicator->hash];
      own = std::max(own, {call.size, call.operation});
    }
  }
  std::map<std::uint64_t, Load> loads;
  for (const auto& [hash, call] : largest)
    loads[hash] = {job.groups.at(hash).size, call.second, std::bit_width(call.first.count) / 2};
  return loads;
}

struct Carried {
  double bytes = 0;
  double busy = 0;
  int connections = 0;
};

/// Sharing a NIC with the job's other traffic can halve a connection's rate, for a part of the time.
bool is_slow(const LinkSpeed& link) {
  constexpr double kSlow = 0.6;
  constexpr double kFarSlower = 0.35;
  constexpr double kGreatCost = 0.1;
  const double share = link.rate.bits_per_second / link.usual.bits_per_second;
  return share < kSlow && link.lost_share >= (share < kFarSlower ? kLeastCost : kGreatCost);
}

/// TCP may send before its receiver reads, and the receiver's kernel then delays its acknowledgements.
bool waits_for_its_receiver(const LinkSpeed& link, const std::vector<Fault>& late) {
  constexpr double kAlike = 1.5;
  return link.peer_rank && std::ranges::any_of(late, [&](const Fault& rank) {
           return link.lost_share < kAlike * rank.share &&
                  std::ranges::count(rank.ranks, *link.peer_rank) > 0;
         });
}

std::string name_of_an_end(const End& end) {
  return fmt::format("{} on {}", printable(end.nic), printable(end.host));
}

/// The end that the most slow links have in common, if they have different other ends and few of its links
/// are sound.
std::optional<End> nic_to_blame(const std::vector<LinkSpeed>& slow, const std::vector<LinkSpeed>& all) {
  constexpr double kLeastShareThatIsSlow = 0.6;
  struct Tally {
    std::set<End> others;
    std::array<double, 2> slow{};  // Outwards and inwards.
    std::array<double, 2> all{};
  };
  std::map<End, Tally> tallies;
  for (const LinkSpeed& link : slow) {
    tallies[link.from].others.insert(link.to);
    tallies[link.to].others.insert(link.from);
    ++tallies[link.from].slow[0];
    ++tallies[link.to].slow[1];
  }
  for (const LinkSpeed& link : all) {
    if (tallies.contains(link.from)) ++tallies[link.from].all[0];
    if (tallies.contains(link.to)) ++tallies[link.to].all[1];
  }
  std::optional<End> worst;
  std::size_t most = 1;
  for (const auto& [end, tally] : tallies) {
    const bool is_mostly_slow = tally.slow[0] > kLeastShareThatIsSlow * tally.all[0] ||
                                tally.slow[1] > kLeastShareThatIsSlow * tally.all[1];
    if (is_mostly_slow && tally.others.size() > most)
      std::tie(worst, most) = std::pair(end, tally.others.size());
  }
  return worst;
}

Fault fault_of(const std::vector<LinkSpeed>& links, const std::optional<End>& nic) {
  const LinkSpeed& worst = *std::ranges::max_element(links, {}, &LinkSpeed::lost_share);
  Fault fault{.kind = Fault::Kind::slow_link, .share = worst.lost_share};
  for (const LinkSpeed& link : links) {
    (!nic || link.from == nic ? fault.ranks : fault.victims).push_back(link.rank);
    if (link.peer_rank) (!nic || link.to == nic ? fault.ranks : fault.victims).push_back(*link.peer_rank);
  }
  name_ranks(fault.victims);
  fault.summary =
      nic ? fmt::format("The link of {} is slow, for {}.", name_of_an_end(*nic), name_ranks(fault.ranks))
          : fmt::format("The path from {} to {} is slow, for {}.", name_of_an_end(worst.from),
                        name_of_an_end(worst.to), name_ranks(fault.ranks));
  fault.evidence = fmt::format(
      "From rank {} to {}, a busy connection delivers {}, where those with the same traffic deliver {}.",
      worst.rank, worst.peer_rank ? fmt::format("rank {}", *worst.peer_rank) : printable(worst.to.host),
      to_string(worst.rate), to_string(worst.usual));
  if (links.size() > 1)
    fault.evidence += fmt::format(" That is the worst of {} slow pairs of ranks.", links.size());
  return fault;
}

}  // namespace

std::vector<LinkSpeed> measure_links(const RecordedJob& job) {
  const std::map<std::uint64_t, Load> loads = loads_of(job);
  std::map<Load, std::vector<LinkSpeed>> by_load;
  for (const RecordedRank& rank : job.ranks) {
    std::map<std::tuple<std::uint64_t, std::optional<int>, End, End>, Carried> carried;
    for (const Recording::Link& link : rank.links) {
      Carried& sum = carried[{
          link.communicator_hash, link.peer_rank, {rank.host, link.nic}, {link.peer_host, link.peer_nic}}];
      sum = {sum.bytes + static_cast<double>(link.delivered.count), sum.busy + link.busy,
             sum.connections + 1};
    }
    for (const auto& [key, sum] : carried) {
      const auto& [hash, peer_rank, from, to] = key;
      if (!loads.contains(hash) || sum.bytes < kFewestBytes || sum.busy <= 0 || rank.running <= Seconds{0})
        continue;
      const double busy_share = std::min(sum.busy / sum.connections / rank.running.count(), 1.0);
      by_load[loads.at(hash)].push_back(
          {rank.rank, peer_rank, from, to, {8 * sum.bytes / sum.busy}, {}, busy_share});
    }
  }
  std::vector<LinkSpeed> all;
  for (auto& [load, links] : by_load) {
    std::ranges::sort(links, {}, [](const LinkSpeed& link) { return link.rate.bits_per_second; });
    // In a small job, one slow NIC can have half of the links.
    const BitRate usual = links[links.size() * 2 / 3].rate;
    for (LinkSpeed& link : links) {
      link.usual = usual;
      link.lost_share *= std::max(1 - link.rate.bits_per_second / usual.bits_per_second, 0.0);
      all.push_back(std::move(link));
    }
  }
  return all;
}

std::vector<Fault> slow_links(const std::vector<LinkSpeed>& links, const std::vector<Fault>& late) {
  constexpr std::size_t kMostFaults = 16;
  std::vector<LinkSpeed> slow;
  std::ranges::copy_if(links, std::back_inserter(slow), is_slow);
  std::vector<Fault> faults;
  while (!slow.empty() && faults.size() < kMostFaults) {
    const std::optional<End> nic = nic_to_blame(slow, links);
    const LinkSpeed worst = *std::ranges::max_element(slow, {}, &LinkSpeed::lost_share);
    const auto explained = std::ranges::partition(slow, [&](const LinkSpeed& link) {
      return nic ? link.from != nic && link.to != nic : link.from != worst.from || link.to != worst.to;
    });
    if (!std::ranges::all_of(explained,
                             [&](const LinkSpeed& link) { return waits_for_its_receiver(link, late); }))
      faults.push_back(fault_of({explained.begin(), explained.end()}, nic));
    slow.erase(explained.begin(), explained.end());
  }
  return faults;
}

}  // namespace echelon::sim
