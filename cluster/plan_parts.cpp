#include "cluster/plan_parts.h"

#include <zlib.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>

#include "base/input_error.h"
#include "scheduler/messages/report.h"
#include "scheduler/plan/plan_file.h"

namespace echelon::cluster {
namespace {

/// Of a host's part, unpacked.
constexpr std::size_t kLargestPart = 4 * Report::kLargestPlan.count;

/// Its place in the part, to which it is added on first use.
template <typename Item>
std::size_t place_of(std::size_t index, const std::vector<Item>& all,
                     std::map<std::size_t, std::size_t>& places, std::vector<Item>& own) {
  const auto [entry, is_new] = places.try_emplace(index, own.size());
  if (is_new) own.push_back(all[index]);
  return entry->second;
}

}  // namespace

std::vector<JobPlan> split_plan(const JobPlan& plan, const std::vector<int>& part_of_rank) {
  std::vector<JobPlan> parts(std::ranges::max(part_of_rank) + 1,
                             {plan.name, plan.rank_count, plan.iteration, plan.phase, plan.period});
  std::vector<std::set<int>> parts_in;
  for (const PlannedCommunicator& communicator : plan.communicators) {
    std::set<int>& own = parts_in.emplace_back();
    for (const int rank : communicator.ranks) own.insert(part_of_rank[rank]);
  }
  std::vector<std::map<std::size_t, std::size_t>> communicators(parts.size());
  std::vector<std::map<std::size_t, std::size_t>> flows(parts.size());
  for (const PlannedTransfer& transfer : plan.transfers) {
    const bool is_send = transfer.kind == TransferKind::send;
    for (const int part : is_send ? std::set{part_of_rank[transfer.from]} : parts_in[transfer.communicator]) {
      if (part < 0) continue;
      PlannedTransfer& own = parts[part].transfers.emplace_back(transfer);
      own.communicator =
          place_of(transfer.communicator, plan.communicators, communicators[part], parts[part].communicators);
      own.flow = place_of(transfer.flow, plan.flows, flows[part], parts[part].flows);
    }
  }
  return parts;
}

std::string pack(const Plan& plan) {
  const std::string text = serialize_plan(plan);
  uLongf size = compressBound(text.size());
  std::string packed(size, 0);
  compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<const Bytef*>(text.data()),
           text.size());
  packed.resize(size);
  return packed;
}

Plan unpack_plan(std::string_view packed) {
  constexpr std::size_t kMostExpansion = 1100;  // More than zlib can reach.
  uLongf size = std::min(kMostExpansion * packed.size(), kLargestPart);
  const auto text = std::make_unique_for_overwrite<char[]>(size);
  if (uncompress(reinterpret_cast<Bytef*>(text.get()), &size, reinterpret_cast<const Bytef*>(packed.data()),
                 packed.size()) != Z_OK)
    throw InputError("it is corrupt, or unpacks to more than " + to_string(Bytes{kLargestPart}));
  Plan plan = parse_plan({text.get(), size}, "in etcd");
  if (plan.jobs.size() != 1) throw InputError("it is not for one job");
  return plan;
}

}  // namespace echelon::cluster
