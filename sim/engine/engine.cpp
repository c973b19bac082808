#include "sim/engine/engine.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/input_error.h"
#include "sim/engine/job_run.h"
#include "sim/network/fluid_network.h"
#include "sim/packet/packet_network.h"

namespace echelon::sim {
namespace {

/// Starting and finishing a task costs about as much as so many of the solver's link visits.
constexpr std::uint64_t kWorkPerTask = 12;
constexpr std::uint64_t kWorkPerRun = 800;

/// Events this close are one, so that rounding cannot break a tie or leave a sliver of a flow.
double simultaneous_with(double time) { return time * (1 + 1e-13) + 1e-13; }

class Engine {
 public:
  /// `learners` are by job of the trial, or none.
  Engine(const Model& model, const Scheduling& scheduling, const Trial& trial, Network& network,
         std::span<JobLearners> learners = {})
      : network_(network),
        world_{model, scheduling, trial, {model.traffic(), scheduling, network, trial.detailed}},
        horizon_(trial.horizon ? trial.horizon->count() : kInfinity) {
    if (trial.detailed || trial.measures_overlap) world_.shared_gpus.resize(model.shared_gpu_count());
    std::uint32_t timers = 0;
    jobs_.reserve(trial.jobs.size());  // The ranker points into them.
    for (std::uint32_t index = 0; index < trial.jobs.size(); ++index) {
      first_timers_.push_back(timers);
      timers += jobs_.emplace_back(world_, index, timers, learners.empty() ? nullptr : &learners[index])
                    .timer_count();
    }
  }

  Outcome run() {
    constexpr std::uint64_t kEventsPerReport = 1 << 10;
    for (std::uint64_t events = 1;; ++events) {
      const Recorder* recorder = world_.trial.recorder;
      const double limit = std::min({world_.timers.earliest(), simultaneous_with(horizon_),
                                     recorder != nullptr ? recorder->next_sample() : kInfinity});
      const double next = std::min(world_.timers.earliest(), network_.next_event(limit));
      if (recorder != nullptr) sample_links(std::min(next, horizon_));
      if (next > world_.now) peak_draw_ = std::max(peak_draw_, world_.draw);
      if (next == kInfinity || next > simultaneous_with(horizon_)) break;
      world_.now = std::max(world_.now, next);
      handle_events();
      world_.transfers.settle(world_.now);
      if (events % kEventsPerReport == 0 && world_.trial.on_progress) world_.trial.on_progress(share_done());
    }
    const bool cut_off =
        std::any_of(jobs_.begin(), jobs_.end(), [](const JobRun& job) { return !job.finished(); });
    if (cut_off && world_.trial.horizon) world_.now = horizon_;
    return outcome();
  }

 private:
  void sample_links(double until) {
    Recorder& recorder = *world_.trial.recorder;
    while (recorder.next_sample() < kInfinity && recorder.next_sample() <= simultaneous_with(until)) {
      std::vector<LinkCounters> all = world_.transfers.counters(recorder.next_sample());
      for (const std::uint32_t link : std::set(recorder.links.begin(), recorder.links.end()))
        all[link].longest_queue = network_.take_recent_peak(link);
      std::vector<LinkCounters>& sample = recorder.samples.emplace_back();
      for (const std::uint32_t link : recorder.links) sample.push_back(all[link]);
    }
  }

  void handle_events() {
    const double due = simultaneous_with(world_.now);
    for (const auto& [job, task, arrival] : world_.transfers.take_sent(world_.now, due))
      jobs_[job].on_sent(task, arrival);
    while (world_.timers.earliest() <= due) {
      world_.timers.take_due(due, due_);
      std::size_t job = 0;
      for (const std::uint32_t timer : due_) {
        while (job + 1 < jobs_.size() && first_timers_[job + 1] <= timer) ++job;
        jobs_[job].on_timer(timer);
      }
    }
  }

  double share_done() const {
    if (world_.trial.horizon) return world_.now / horizon_;
    double least = 1;
    for (const JobRun& job : jobs_) least = std::min(least, job.share_done());
    return least;
  }

  /// `running` is zero where overlap was not measured.
  static double busy_share(double compute, double gpu_seconds, double occupied, double running) {
    if (compute <= 0) return 0;
    return std::min(compute / gpu_seconds * (running > 0 ? occupied / running : 1), 1.0);
  }

  Outcome outcome() const {
    Outcome outcome{.end = Seconds{world_.now},
                    .peak_draw = peak_draw_,
                    .work = kWorkPerRun + kWorkPerTask * world_.model.traffic().capacities.size()};
    for (const JobRun& job : jobs_) outcome.jobs.push_back(job.outcome());
    if (jobs_.size() == 1) outcome.end += outcome.jobs[0].left_out;
    const double end = outcome.end.count();
    double compute = 0;
    double ranks = 0;
    double running = 0;   // Seconds, summed over the computations.
    double occupied = 0;  // Summed over the GPUs.
    for (std::size_t index = 0; index < jobs_.size(); ++index) {
      JobOutcome& job = outcome.jobs[index];
      const JobGraph& graph = world_.model.jobs()[world_.trial.jobs[index].job].graph();
      const int own = graph.rank_count();
      if (world_.trial.whole_iterations && job.compute > 0) job.compute *= end / job.running.count();
      const double busy = std::accumulate(job.busy.begin(), job.busy.end(), 0.0);
      job.gpu_busy = busy_share(job.compute, own * end, busy, busy + job.stacked);
      running += (busy + job.stacked) * graph.lanes();
      occupied += busy * graph.lanes() - std::accumulate(job.ceded.begin(), job.ceded.end(), 0.0);
      compute += job.compute;
      ranks += own;
      outcome.work += kWorkPerTask * (jobs_[index].tasks_run() + jobs_[index].timer_count() / 2);
    }
    outcome.compute_load = compute > 0 ? compute / ranks / end : 0;
    outcome.gpu_busy =
        busy_share(compute, std::min<double>(ranks, world_.model.gpu_count()) * end, occupied, running);
    world_.transfers.report(world_.now, outcome);
    return outcome;
  }

  Network& network_;
  World world_;
  double horizon_;
  double peak_draw_ = 0;
  std::vector<JobRun> jobs_;
  std::vector<std::uint32_t> first_timers_;
  std::vector<std::uint32_t> due_;
};

void check_the_size(const Model& model, double network_bytes) {
  constexpr double kMostTrains = 5e9;
  const double train = Switches::train_bytes(model.scenario().topology);
  if (network_bytes <= kMostTrains * train) return;
  const auto text = [](double bytes) {
    return to_string(Bytes{static_cast<std::uint64_t>(std::min(bytes, 1e19))});
  };
  throw InputError(
      {model.jobs()[0].graph().file()},
      fmt::format(
          "the run sends {} between hosts, which is above the packet model's limit of {} on this network. "
          "Use a smaller job, fewer 'iterations', a shorter --warm-up, or --network flow",
          text(network_bytes), text(kMostTrains * train)));
}

/// The warm-up and the run share one network and one set of learners.
Outcome simulate_packets(const Model& model, const Scheduling& scheduling, Trial trial) {
  const double all = trial.network_bytes(model);
  check_the_size(model, all);
  PacketNetwork::Options options{
      scheduling.classes.value_or(1), {}, mix(trial.hardware.seed, model.paths().draw)};
  std::vector<JobLearners> learners;
  for (const Trial::Entry& entry : trial.jobs) {
    const bool orders =
        scheduling.learns || scheduling.priority != Scheduling::Order::planned ||
        (entry.job < std::ssize(scheduling.orders) && scheduling.orders[entry.job].orders_anything());
    options.plugins.push_back({orders, model.paths().paths});
    if (scheduling.learns) learners.emplace_back(model, entry.job);
  }
  if (trial.on_progress)
    options.on_progress = [show = std::exchange(trial.on_progress, {}), all](double bytes) {
      show(bytes / all);
    };
  PacketNetwork network(model.scenario().topology, model.traffic(), std::move(options));

  Trial warm_up{trial.jobs, std::nullopt, trial.hardware};
  warm_up.hardware.seed = ~trial.hardware.seed;
  for (Trial::Entry& entry : warm_up.jobs) entry = {entry.job, {}, trial.warm_up};
  const Outcome before =
      trial.warm_up > 0 ? Engine(model, scheduling, warm_up, network, learners).run() : Outcome();
  network.begin_the_run();
  Outcome outcome = Engine(model, scheduling, trial, network, learners).run();
  for (std::size_t job = 0; job < before.jobs.size(); ++job)
    outcome.jobs[job].warm_up_iteration = before.jobs[job].in_iterations / trial.warm_up;
  return outcome;
}

}  // namespace

bool Scheduling::orders_nothing() const {
  if (learns || priority != Order::planned || has_slots()) return false;
  return std::ranges::all_of(orders, [](const JobOrder& order) {
    return !order.by_deadline && !order.orders_anything() &&
           std::ranges::all_of(order.services, [](const Service& service) {
             return service.weight == 1 && service.traffic_class == 0;
           });
  });
}

Outcome simulate(const Model& model, const Scheduling& scheduling, const Trial& trial) {
  if (model.is_in_packets()) return simulate_packets(model, scheduling, trial);
  FluidNetwork network(model.traffic(), scheduling.classes && !scheduling.orders_nothing());
  return Engine(model, scheduling, trial, network).run();
}

}  // namespace echelon::sim
