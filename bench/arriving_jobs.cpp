// arriving-jobs ETCD TOPOLOGY CLASSES JOBS SEED ARRIVALS OFFLINE_EFFORT
// Plays the agents of a full cluster to a running coordinator. For each of the last jobs, it times the plan
// and simulates it beside the offline planner's; then all jobs' plans together. Prints one JSON object.

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <random>
#include <thread>
#include <utility>

#include "base/clock.h"
#include "base/hash.h"
#include "cluster/plan_parts.h"
#include "cluster/planning/cluster_planner.h"
#include "cluster/planning/reported_job.h"
#include "cluster/service.h"
#include "sim/compare/learned_order.h"
#include "workload/timeline/planner.h"

namespace echelon::cluster {
namespace {

constexpr int kGpusOfAHost = 8;

constexpr int kJitteredTrials = 8;

struct Tenant {
  std::string name;
  std::vector<int> hosts;
  std::string description;

  std::string key() const { return "0/" + name; }
};

/// Tensor-parallel within a host. Its gradients take 20% to 70% of its computation's time on a free NIC.
std::string described(int hosts, std::mt19937& random) {
  const auto between = [&](double least, double most) {
    return least + (most - least) * (random() % 1000) / 1000;
  };
  const int stages = hosts < 8 ? 1 : 1 << random() % 3;
  const int batches = stages == 1 ? 1 : 4;
  const double forward = between(0.1, 0.3) / batches;
  const double gradients = 3 * forward * batches * between(0.2, 0.7) * 25e9 / 2;
  return fmt::format(
      "jobs: [{{name: j, parallel: {{tp: {}, pp: {}, dp: {}}}, batch: {{global: {}}}, compute: {{forward: "
      "{}s}}, "
      "activation: {:.0f}, gradients: {{size: {:.0f}, bucket: {:.0f}}}}}]",
      kGpusOfAHost, stages, hosts / stages, batches * hosts / stages, forward,
      forward * between(0.05, 0.3) * 25e9, gradients, gradients / 3.9);
}

/// Jobs of 16 to 256 GPUs, and at most a quarter of the cluster, take the first free hosts, and others have
/// come and gone, so many are in pieces.
std::vector<Tenant> tenants_of(std::size_t host_count, std::size_t jobs, unsigned seed) {
  std::mt19937 random(seed);
  std::set<int> free;
  while (free.size() < host_count) free.insert(static_cast<int>(free.size()));
  std::vector<Tenant> tenants;
  for (int number = 0; number < 320 || tenants.size() < jobs; ++number) {
    const std::size_t wanted =
        std::min<std::size_t>(std::array{2, 4, 4, 8, 8, 8, 16, 32}[random() % 8], host_count / 4);
    while (tenants.size() == jobs || free.size() < wanted) {
      const auto leaving = tenants.begin() + static_cast<std::ptrdiff_t>(random() % tenants.size());
      free.insert(leaving->hosts.begin(), leaving->hosts.end());
      tenants.erase(leaving);
    }
    Tenant& tenant =
        tenants.emplace_back(Tenant{fmt::format("job{}", number), {}, described(wanted, random)});
    while (tenant.hosts.size() < wanted) tenant.hosts.push_back(free.extract(free.begin()).value());
  }
  return tenants;
}

JobReports reports_of(const Tenant& tenant, int classes) {
  JobReports reports;
  int rank = 0;
  for (const int host : tenant.hosts) {
    for (int gpu = 0; gpu < kGpusOfAHost; ++gpu, ++rank) {
      reports[fmt::format("h{}", host)].push_back({.recording = {{.rank = rank, .job = tenant.name}},
                                                   .gpu = gpu,
                                                   .traffic_classes = classes,
                                                   .description = rank == 0 ? tenant.description : ""});
    }
  }
  return reports;
}

class Arrivals {
 public:
  Arrivals(const std::string& etcd, const std::string& topology, int classes, double offline_effort)
      : access_{{etcd}},
        offline_effort_(offline_effort),
        classes_(classes),
        map_(load_topology(topology, {}), {.classes = classes}) {}

  nlohmann::json run(std::size_t jobs, unsigned seed, std::size_t count) {
    const std::vector<Tenant> tenants = tenants_of(map_.topology().hosts().size(), jobs, seed);
    // The last to come are those that have a neighbour, since the others need no planning.
    for (const Tenant& tenant : tenants) map_.put(job_of(tenant), {});
    std::vector<const Tenant*> late;
    for (auto tenant = tenants.rbegin(); tenant != tenants.rend(); ++tenant) {
      if (late.size() < count && !map_.neighbours_of(tenant->key()).empty()) {
        late.push_back(&*tenant);
      } else {
        arrive(*tenant);
      }
    }
    await_plans();
    nlohmann::json arrivals = nlohmann::json::array();
    for (const Tenant* tenant : late) {
      const Nanoseconds began = now();
      arrive(*tenant);
      await_plans();
      const Seconds wait = now() - began;
      nlohmann::json figures = judge_around(*tenant);
      figures["wait_s"] = wait.count();
      fmt::print(stderr, "{}\n", figures.dump());
      arrivals.push_back(figures);
    }
    return {{"arrivals", arrivals}, {"cluster", count > 1 ? judge_all(count) : nlohmann::json()}};
  }

 private:
  Job job_of(const Tenant& tenant) const {
    Job job = job_from(tenant.key(), reports_of(tenant, classes_), map_.topology());
    job.route_seed = hash_of(job.name);
    return job;
  }

  void arrive(const Tenant& tenant) {
    std::vector<Etcd::Change> changes;
    for (const auto& [host, reports] : reports_of(tenant, classes_))
      changes.push_back({keys_.reports + tenant.key() + "/" + host, serialize(reports)});
    etcd_.write(changes);
    parts_ += changes.size();
    jobs_.emplace(tenant.key(), job_of(tenant));
  }

  void await_plans() {
    do {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      plans_ = etcd_.list(keys_.plans).values;
      plans_.erase(keys_.heartbeat);
    } while (plans_.size() < parts_);
  }

  /// A job that the coordinator leaves to itself has the order that its processes learn.
  sim::Scheduling as_planned(const sim::Model& model) const {
    sim::Scheduling scheduling = sim::learned_order(model, 1);
    scheduling.classes = classes_;
    for (std::size_t index = 0; index < model.jobs().size(); ++index) {
      JobOrder& order = scheduling.orders[index];
      for (Service& service : order.services) service.traffic_class = classes_ - 1;
      const Job& job = *model.jobs()[index].job;
      for (const auto& [key, packed] : plans_) {
        if (key.starts_with(keys_.plans + job.name + "/"))
          apply_plan(unpack_plan(packed).jobs[0], job.graph, order);
      }
    }
    return scheduling;
  }

  /// All the jobs that share a link, so that no rival is left out. The offline planner has as much work as it
  /// had for the arrivals together.
  nlohmann::json judge_all(std::size_t arrivals) const {
    std::set<std::string> names;
    for (const auto& [name, job] : jobs_) {
      if (!map_.neighbours_of(name).empty()) names.insert(name);
    }
    return judge(names, offline_effort_ * static_cast<double>(arrivals));
  }

  /// Over the job, its neighbours and theirs. Rivals further off are left out, for both sides.
  nlohmann::json judge_around(const Tenant& tenant) const {
    std::set<std::string> names = {tenant.key()};
    for (int hop = 0; hop < 2; ++hop) {
      for (const std::string& name : std::set(names)) {
        for (const std::string& neighbour : map_.neighbours_of(name)) {
          if (jobs_.contains(neighbour)) names.insert(neighbour);
        }
      }
    }
    return judge(names, offline_effort_);
  }

  nlohmann::json judge(const std::set<std::string>& names, double offline_effort) const {
    Scenario scenario{map_.topology()};
    for (const std::string& name : names) scenario.jobs.push_back(jobs_.at(name));
    const sim::Model model(scenario, {}, true, sim::kAutomaticPaths);
    const sim::Scheduling ours = as_planned(model);
    const Nanoseconds began = now();
    const sim::Scheduling offline = sim::search_plan(model, {.classes = classes_, .effort = offline_effort});
    nlohmann::json figures = {{"jobs", names.size()}, {"offline_s", Seconds(now() - began).count()}};

    const sim::Trial plain = sim::Trial::of(model);
    for (int number = 0; number <= kJitteredTrials; ++number) {
      const sim::Trial trial = number == 0 ? plain : plain.jittered(model, 0.05, number);
      const sim::Outcome fair = sim::simulate(model, {}, trial);
      for (const sim::Scheduling* scheduling : {&std::as_const(ours), &offline}) {
        const std::string key =
            std::string(scheduling == &offline ? "offline_" : "") + (number == 0 ? "plain" : "jittered");
        figures[key] =
            figures.value(key, 0.0) + sim::gain_of(sim::simulate(model, *scheduling, trial), fair) /
                                          (number == 0 ? 1 : kJitteredTrials);
      }
    }
    return figures;
  }

  EtcdAccess access_;
  double offline_effort_;
  Etcd etcd_{access_};
  Keys keys_{EtcdFlags().prefix};
  int classes_;
  ClusterPlanner map_;  // Only says who is whose neighbour.
  std::map<std::string, Job> jobs_;
  std::map<std::string, std::string> plans_;
  std::size_t parts_ = 0;  // One for each host of each job.
};

}  // namespace
}  // namespace echelon::cluster

int main(int count, char** arguments) {
  if (count != 8) return 2;
  echelon::cluster::Arrivals arrivals(arguments[1], arguments[2], std::stoi(arguments[3]),
                                      std::stod(arguments[7]));
  fmt::print(
      "{}\n",
      arrivals.run(std::stoul(arguments[4]), std::stoul(arguments[5]), std::stoul(arguments[6])).dump());
}
