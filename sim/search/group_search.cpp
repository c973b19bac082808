#include "sim/search/group_search.h"

#include <algorithm>
#include <cmath>

#include "sim/search/ceiling.h"
#include "sim/search/evolution.h"
#include "sim/search/fixed_rules.h"
#include "sim/search/shortlist.h"

namespace echelon::sim {
namespace {

constexpr std::size_t kBatch = 8;
/// A small graph has no use for the whole budget.
constexpr double kMostSamples = 2e5;
/// Running jobs have no exact times to fit, and are waiting for their plan.
constexpr double kMostSamplesOfRunningJobs = 2e4;

/// Where samples are slow, the work goes by what there is to gain. A lone job that shows no gain early is
/// left.
constexpr double kGainWorthAllTheWork = 0.05;
constexpr double kShareForAFirstGain = 0.25;
constexpr double kFirstGain = 1.002;

/// Scatters starting points, races evolution strategies from the best of them, and climbs from the winners.
class GroupSearch {
 public:
  GroupSearch(const Model& model, const Trial& trial, const SearchOptions& options, double budget)
      : model_(model),
        options_(options),
        budget_(budget),
        evaluator_(model,
                   [this](std::uint64_t work) {
                     if (options_.on_progress && budget_ > 0)
                       options_.on_progress(static_cast<double>(work) / budget_);
                   }),
        plain_(evaluator_.sample({trial})[0]),
        sample_work_(static_cast<double>(plain_.fair.work)),
        quick_(budget > 300 * sample_work_),
        shortlist_(evaluator_, plain_, jittered_samples(), options.floor, ceiling()) {
    const double samples = options.standing.empty() ? kMostSamples : kMostSamplesOfRunningJobs;
    budget_ = std::min(budget_, options.effort * samples * sample_work_);
    if (!quick_)
      budget_ *= std::clamp((shortlist_.ceiling() - 1) / kGainWorthAllTheWork, kShareForAFirstGain, 1.0);
  }

  Scheduling run(const std::vector<std::function<Scheduling()>>& rules) {
    if (job_count() == 1 && !plain_.fair.transfers_met) return {};
    for (std::size_t rule = 0; rule < rules.size() && (rule == 0 || !shortlist_.settled()); ++rule)
      shortlist_.offer(rules[rule]());
    if (!may_spend(1, 30 * sample_work_)) return shortlist_.best();
    can_amend_ = !options_.standing.empty() && options_.classes > 1 && job_count() > 1 &&
                 !shortlist_.best().orders.empty();
    parameters_.emplace(model_, plain_.trial, plain_.fair, options_, shortlist_.best());
    race(scatter(0.15), quick_ ? 0.55 : 0.82);
    repair();
    climb();
    return shortlist_.best();
  }

 private:
  std::size_t job_count() const { return plain_.trial.jobs.size(); }
  double spent() const { return static_cast<double>(evaluator_.work()) / budget_; }
  bool may_spend(double until, double work) const {
    if (job_count() == 1 && shortlist_.best_gain() < kFirstGain) until = std::min(until, kShareForAFirstGain);
    return !shortlist_.settled() && static_cast<double>(evaluator_.work()) + work < until * budget_;
  }

  double ceiling() const {
    if (plain_.fair.compute_load == 0) return kInfinity;
    return ceiling_of(model_, plain_.trial, plain_.fair, options_.floor) / plain_.fair.compute_load;
  }

  /// The trial cut to about so many iterations of its slowest job, and jittered.
  Trial excerpt(double iterations, double jitter) {
    Trial trial = plain_.trial;
    Seconds length{0};
    for (std::size_t job = 0; job < job_count(); ++job) {
      const double speed = plain_.fair.jobs[job].speed();
      if (speed > 0) length = std::max(length, trial.jobs[job].start + Seconds{iterations / speed});
    }
    if (job_count() == 1) {
      trial.jobs[0].iterations = std::max(1, static_cast<int>(iterations / 5));
    } else if (length > Seconds{0} && length < plain_.fair.end) {
      trial.horizon = length;
    }
    // Seeds that users can give are small, so the search never meets one of them.
    return trial.jittered(model_, jitter, random_.bits() | std::uint64_t{1} << 63);
  }

  std::vector<Sample> jittered_samples() {
    if (budget_ < 60 * sample_work_) return {};
    // A climb of thousands of steps would fit itself to short ones, and time slots take a while to fall
    // apart.
    const double iterations = budget_ > 5000 * sample_work_ ? 60 : quick_ ? 20 : 8;
    return evaluator_.sample(
        {excerpt(iterations, Hardware::kUsualJitter), excerpt(iterations, Hardware::kUsualJitter)});
  }

  std::vector<Family> families() const {
    if (!options_.classes) return {Family::deadlines, Family::weights};
    std::vector<Family> families{Family::classes};
    if (options_.phases && job_count() > 1) families.push_back(Family::slots);
    if (can_amend_) families.push_back(Family::amended);
    return families;
  }

  /// Random coarse steps, and a head start for the jobs that compute most for their traffic.
  void shuffle(Setting& setting, const std::vector<std::size_t>& favourites) {
    const double boldness = 0.4 * std::exp(0.7 * random_.bell());
    for (std::size_t parameter = 0; parameter < parameters_->count(); ++parameter) {
      if (parameters_->grain(parameter) == Parameters::Grain::slots)
        setting.values[parameter] = random_.bell();
      if (parameters_->grain(parameter) < Parameters::Grain::part)
        setting.values[parameter] = boldness * random_.bell();
    }
    const double head_start = 1.5 * std::abs(random_.bell());
    for (std::size_t left = random_.below(job_count()); left-- > 0;)
      parameters_->favour(favourites[left], head_start, setting);
  }

  /// Each family's neutral point and, if samples are quick, random ones. Most promising first.
  std::vector<Candidate> scatter(double until) {
    constexpr std::size_t kMostStarts = 2000;
    std::vector<std::size_t> favourites;
    for (const int job : by_intensity(model_)) {
      for (std::size_t member = 0; member < job_count(); ++member) {
        if (plain_.trial.jobs[member].job == job) favourites.push_back(member);
      }
    }
    const std::vector<Family> all = families();
    std::vector<Candidate> tried;
    do {
      std::vector<Candidate> batch(tried.empty() ? all.size() : kBatch);
      for (std::size_t index = 0; index < batch.size(); ++index) {
        batch[index].setting = {all[index % all.size()], std::vector<double>(parameters_->count())};
        if (!tried.empty()) shuffle(batch[index].setting, favourites);
      }
      shortlist_.examine(*parameters_, batch, 0.01);
      tried.insert(tried.end(), batch.begin(), batch.end());
    } while (quick_ && tried.size() < kMostStarts && may_spend(until, 0));
    std::stable_sort(tried.begin(), tried.end(),
                     [](const Candidate& a, const Candidate& b) { return a.promise > b.promise; });
    return tried;
  }

  struct Runner {
    Evolution evolution;
    double standing = 0;
  };

  /// The first starts, with a place kept for each family.
  std::vector<Runner> runners_from(const std::vector<Candidate>& starts, std::size_t places) const {
    std::vector<Runner> runners;
    std::vector<Family> waiting = families();
    for (const Candidate& start : starts) {
      if (std::erase(waiting, start.setting.family) > 0 || runners.size() + waiting.size() < places)
        runners.push_back({{start.setting, job_count(), options_.floor}});
    }
    return runners;
  }

  /// Successive halving: the runners share each round's work, and the worse half drops out.
  void race(const std::vector<Candidate>& starts, double until) {
    constexpr double kLeastGenerations = 30;
    const double length = quick_ ? 6 : 3;
    const double generation =
        static_cast<double>(evaluator_.sample({excerpt(length, Hardware::kUsualJitter)})[0].fair.work) *
        (Evolution::kPopulation + 1);
    const double began = spent();
    const double most_runners = std::max((until - began) * budget_ / generation / kLeastGenerations, 1.0);
    const int rounds =
        std::clamp(static_cast<int>(std::log2(most_runners)) + 1, static_cast<int>(families().size()), 4);
    std::vector<Runner> runners = runners_from(starts, std::size_t{1} << (rounds - 1));
    for (int round = 1; round <= rounds; ++round) {
      // With few samples to spend, most of them go to the last runner.
      const double round_ends = began + (until - began) * std::pow(1.0 * round / rounds, quick_ ? 1 : 2);
      while (may_spend(round_ends, generation)) {
        const double stride =
            static_cast<double>(runners.size()) * std::max(8 * generation, 15 * sample_work_) / budget_;
        for (const double stride_ends = std::min(round_ends, spent() + stride);
             may_spend(stride_ends, generation);) {
          const double step = 0.7 * std::pow(0.2, (spent() - began) / (until - began));
          // Jobs that share a link fall into rhythms, which samples with no jitter show best.
          const Sample sample = evaluator_.sample(
              {excerpt(length, job_count() > 1 && random_.chance(0.5) ? 0 : Hardware::kUsualJitter)})[0];
          for (Runner& runner : runners)
            runner.evolution.advance(*parameters_, evaluator_, sample, step, random_);
        }
        take_standings(runners);
      }
      std::stable_sort(runners.begin(), runners.end(),
                       [](const Runner& a, const Runner& b) { return a.standing > b.standing; });
      runners.erase(runners.begin() + (std::ssize(runners) + 1) / 2, runners.end());
    }
  }

  void take_standings(std::vector<Runner>& runners) {
    std::vector<Candidate> centres(runners.size());
    for (std::size_t index = 0; index < runners.size(); ++index)
      centres[index].setting = runners[index].evolution.centre();
    shortlist_.examine(*parameters_, centres);
    for (std::size_t index = 0; index < runners.size(); ++index) {
      runners[index].evolution.calibrate(centres[index].plain);
      runners[index].standing = runners[index].standing / 2 + centres[index].promise;
    }
  }

  /// Moves the jobs that the most promising candidate leaves below the floor ahead, gently and firmly.
  void repair() {
    constexpr int kMostAttempts = 6;
    const double floor = options_.floor;
    Candidate repaired = shortlist_.hopeful();
    for (int attempt = 0;
         attempt < kMostAttempts && repaired.plain.shortfall(floor) > 0 && !shortlist_.settled(); ++attempt) {
      std::vector<Candidate> pair(2, {repaired.setting});
      for (std::size_t job = 0; job < job_count(); ++job) {
        const double lack = std::max(0.0, floor + 0.005 - repaired.plain.job_gains[job]);
        parameters_->favour(job, 8 * lack, pair[0].setting);
        parameters_->favour(job, 25 * lack, pair[1].setting);
      }
      shortlist_.examine(*parameters_, pair);
      repaired = pair[pair[1].plain.shortfall(floor) < pair[0].plain.shortfall(floor) ? 1 : 0];
    }
  }

  /// A step of a few parameters, or a small step of all.
  Setting neighbour_of(Setting setting) {
    const double step = (quick_ ? 0.9 : 0.4) * std::exp(0.7 * random_.bell());
    if (random_.chance(0.5)) {
      for (double& value : setting.values) value += 0.2 * step * random_.bell();
      return setting;
    }
    do {
      const bool fine = random_.chance(0.5);
      std::size_t parameter = random_.below(parameters_->count());
      while (!fine && parameters_->grain(parameter) == Parameters::Grain::operation)
        parameter = random_.below(parameters_->count());
      setting.values[parameter] +=
          step * random_.bell() * (parameters_->grain(parameter) >= Parameters::Grain::part ? 3 : 1);
    } while (random_.chance(0.5));
    return setting;
  }

  void climb() {
    while (may_spend(1, 2 * sample_work_)) {
      const std::vector<Candidate>& leaders = shortlist_.leaders();
      std::vector<Candidate> batch(quick_ ? kBatch : 2);
      for (Candidate& candidate : batch)
        candidate.setting = neighbour_of(leaders[random_.below(1 + random_.below(leaders.size()))].setting);
      shortlist_.examine(*parameters_, batch, 0.003);
    }
  }

  const Model& model_;
  const SearchOptions& options_;
  double budget_;
  RandomSource random_{1};
  Evaluator evaluator_;
  Sample plain_;
  double sample_work_;
  bool quick_;  // Whether the budget pays for hundreds of plain samples.
  bool can_amend_ = false;
  Shortlist shortlist_;
  std::optional<Parameters> parameters_;
};

}  // namespace

Scheduling search_group(const Model& model, const Trial& trial, const SearchOptions& options, double budget,
                        const std::vector<std::function<Scheduling()>>& rules) {
  return GroupSearch(model, trial, options, budget).run(rules);
}

}  // namespace echelon::sim
