#include "cluster/plan_store.h"

#include <fmt/core.h>

#include "base/input_error.h"
#include "cluster/plan_parts.h"
#include "scheduler/messages/report.h"

namespace echelon::cluster {

PlanStore::PlanStore(Etcd& etcd, const Keys& keys, Etcd::Leadership leadership)
    : etcd_(etcd), keys_(keys), leadership_(std::move(leadership)) {
  for (auto& [key, value] : etcd.list(keys.plans).values) {
    const std::string rest = key.substr(keys.plans.size());
    if (key != keys.heartbeat)
      stored_[rest.substr(0, rest.find('/', rest.find('/') + 1))][key] = std::move(value);
  }
}

std::vector<std::string> PlanStore::jobs() const {
  std::vector<std::string> jobs;
  jobs.reserve(stored_.size());
  for (const auto& [job, parts] : stored_) jobs.push_back(job);
  return jobs;
}

std::vector<JobPlan> PlanStore::parts_of(const std::string& job, int classes) const {
  std::vector<JobPlan> parts;
  if (!stored_.contains(job)) return parts;
  try {
    for (const auto& [key, value] : stored_.at(job)) {
      Plan plan = unpack_plan(value);
      if (plan.traffic_classes != classes) return {};
      parts.push_back(std::move(plan.jobs[0]));
    }
  } catch (const InputError& error) {
    say(fmt::format("job {}: its stored plan is refused: {}", job, error.what()));
    return {};
  }
  return parts;
}

bool PlanStore::put(const std::string& job, const Plan& plan, const std::vector<std::string>& hosts) {
  std::map<std::string, int> numbers;
  std::vector<int> part_of_rank;
  part_of_rank.reserve(hosts.size());
  for (const std::string& host : hosts)
    part_of_rank.push_back(numbers.try_emplace(host, numbers.size()).first->second);
  std::vector<JobPlan> split = split_plan(plan.jobs.at(0), part_of_rank);
  Parts parts;
  for (const auto& [host, number] : numbers) {
    std::string& packed = parts[keys_.plan_of(job, host)];
    packed = pack({plan.traffic_classes, {std::move(split[number])}, plan.id, plan.is_control});
    if (packed.size() > Report::kLargest.count) return false;
  }
  replace(job, std::move(parts));
  return true;
}

void PlanStore::remove(const std::string& job) {
  replace(job, {});
  stored_.erase(job);
}

void PlanStore::replace(const std::string& job, Parts parts) {
  Parts& old = stored_[job];
  for (const auto& [key, value] : old) {
    if (!parts.contains(key)) unwritten_[key] = std::nullopt;
  }
  for (const auto& [key, value] : parts) {
    if (old[key] != value) unwritten_[key] = value;
  }
  old = std::move(parts);
}

void PlanStore::flush() {
  constexpr std::size_t kMostInOneWrite = 100;
  while (!unwritten_.empty()) {
    std::vector<Etcd::Change> changes;
    std::size_t bytes = 0;
    auto next = unwritten_.begin();
    for (; next != unwritten_.end() && changes.size() < kMostInOneWrite; ++next) {
      if ((bytes += next->second ? next->second->size() : 0) > Report::kLargest.count) break;
      changes.push_back({next->first, next->second});
    }
    if (!etcd_.write(changes, leadership_)) throw EtcdError("another coordinator has been elected");
    unwritten_.erase(unwritten_.begin(), next);
  }
}

}  // namespace echelon::cluster
