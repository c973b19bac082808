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
constexpr double kMostExams = 2e5;

/// Scatters starting points, races evolution strategies from the best of them, and climbs from the winners.
class GroupSearch {
 public:
  GroupSearch(const Model& model, const Trial& trial, const SearchOptions& options, double budget)
      : model_(model),
        options_(options),
        budget_(budget),
        judge_(model,
               [this](std::uint64_t work) {
                 if (options_.on_progress && budget_ > 0)
                   options_.on_progress(static_cast<double>(work) / budget_);
               }),
        plain_(judge_.set({trial})[0]),
        exam_work_(static_cast<double>(plain_.fair.work)),
        quick_(budget > 300 * exam_work_),
        shortlist_(judge_, plain_, shaken_exams(), options.floor, ceiling()) {
    budget_ = std::min(budget_, options.effort * kMostExams * exam_work_);
  }

  Regime run(const std::vector<std::function<Regime()>>& rules) {
    for (std::size_t rule = 0; rule < rules.size() && (rule == 0 || !shortlist_.settled()); ++rule)
      shortlist_.offer(rules[rule]());
    if (!may_spend(1, 30 * exam_work_)) return shortlist_.best();
    knobs_.emplace(model_, plain_.trial, plain_.fair, options_.classes);
    race(scatter(0.15), quick_ ? 0.55 : 0.82);
    repair();
    climb();
    return shortlist_.best();
  }

 private:
  std::size_t job_count() const { return plain_.trial.jobs.size(); }
  double spent() const { return static_cast<double>(judge_.work()) / budget_; }
  bool may_spend(double until, double work) const {
    return !shortlist_.settled() && static_cast<double>(judge_.work()) + work < until * budget_;
  }

  double ceiling() const {
    if (plain_.fair.compute_load == 0) return kInfinity;
    return ceiling_of(model_, plain_.trial, plain_.fair, options_.floor) / plain_.fair.compute_load;
  }

  /// The trial cut to about so many iterations of its slowest job, and shaken.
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
    return trial.shaken(model_, jitter, dice_.bits() | std::uint64_t{1} << 63);
  }

  std::vector<Exam> shaken_exams() {
    if (budget_ < 60 * exam_work_) return {};
    // A climb of thousands of steps would fit itself to short ones, and turns take a while to fall apart.
    const double iterations = budget_ > 5000 * exam_work_ ? 60 : quick_ ? 20 : 8;
    return judge_.set(
        {excerpt(iterations, Hardware::kUsualJitter), excerpt(iterations, Hardware::kUsualJitter)});
  }

  std::vector<Family> families() const {
    if (!options_.classes) return {Family::deadlines, Family::weights};
    if (options_.phases && job_count() > 1) return {Family::classes, Family::turns};
    return {Family::classes};
  }

  /// Random coarse steps, and a lead for the jobs that compute most for their traffic.
  void shuffle(Setting& setting, const std::vector<std::size_t>& favourites) {
    const double boldness = 0.4 * std::exp(0.7 * dice_.bell());
    for (std::size_t knob = 0; knob < knobs_->count(); ++knob) {
      if (knobs_->grain(knob) == Knobs::Grain::cycle) setting.values[knob] = dice_.bell();
      if (knobs_->grain(knob) < Knobs::Grain::part) setting.values[knob] = boldness * dice_.bell();
    }
    const double lead = 1.5 * std::abs(dice_.bell());
    for (std::size_t left = dice_.below(job_count()); left-- > 0;)
      knobs_->favour(favourites[left], lead, setting);
  }

  /// Each family's neutral point and, if exams are quick, random ones. Most promising first.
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
        batch[index].setting = {all[index % all.size()], std::vector<double>(knobs_->count())};
        if (!tried.empty()) shuffle(batch[index].setting, favourites);
      }
      shortlist_.examine(*knobs_, batch, 0.01);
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
        static_cast<double>(judge_.set({excerpt(length, Hardware::kUsualJitter)})[0].fair.work) *
        (Evolution::kBrood + 1);
    const double began = spent();
    const double most_runners = std::max((until - began) * budget_ / generation / kLeastGenerations, 1.0);
    const int rounds =
        std::clamp(static_cast<int>(std::log2(most_runners)) + 1, static_cast<int>(families().size()), 4);
    std::vector<Runner> runners = runners_from(starts, std::size_t{1} << (rounds - 1));
    for (int round = 1; round <= rounds; ++round) {
      // With few exams to spend, most of them go to the last runner.
      const double round_ends = began + (until - began) * std::pow(1.0 * round / rounds, quick_ ? 1 : 2);
      while (may_spend(round_ends, generation)) {
        const double lap =
            static_cast<double>(runners.size()) * std::max(8 * generation, 15 * exam_work_) / budget_;
        for (const double lap_ends = std::min(round_ends, spent() + lap); may_spend(lap_ends, generation);) {
          const double step = 0.7 * std::pow(0.2, (spent() - began) / (until - began));
          // Jobs that share a link fall into rhythms, which exams with no jitter show best.
          const Exam exam = judge_.set(
              {excerpt(length, job_count() > 1 && dice_.chance(0.5) ? 0 : Hardware::kUsualJitter)})[0];
          for (Runner& runner : runners) runner.evolution.advance(*knobs_, judge_, exam, step, dice_);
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
    shortlist_.examine(*knobs_, centres);
    for (std::size_t index = 0; index < runners.size(); ++index) {
      runners[index].evolution.calibrate(centres[index].plain);
      runners[index].standing = runners[index].standing / 2 + centres[index].promise;
    }
  }

  /// Moves the jobs that the most promising candidate leaves below the floor ahead, gently and firmly.
  void repair() {
    constexpr int kMostAttempts = 6;
    const double floor = options_.floor;
    Candidate patient = shortlist_.hopeful();
    for (int attempt = 0;
         attempt < kMostAttempts && patient.plain.shortfall(floor) > 0 && !shortlist_.settled(); ++attempt) {
      std::vector<Candidate> pair(2, {patient.setting});
      for (std::size_t job = 0; job < job_count(); ++job) {
        const double lack = std::max(0.0, floor + 0.005 - patient.plain.job_gains[job]);
        knobs_->favour(job, 8 * lack, pair[0].setting);
        knobs_->favour(job, 25 * lack, pair[1].setting);
      }
      shortlist_.examine(*knobs_, pair);
      patient = pair[pair[1].plain.shortfall(floor) < pair[0].plain.shortfall(floor) ? 1 : 0];
    }
  }

  /// A step of a few knobs, or a small step of all.
  Setting neighbour_of(Setting setting) {
    const double step = (quick_ ? 0.9 : 0.4) * std::exp(0.7 * dice_.bell());
    if (dice_.chance(0.5)) {
      for (double& value : setting.values) value += 0.2 * step * dice_.bell();
      return setting;
    }
    do {
      const bool fine = dice_.chance(0.5);
      std::size_t knob = dice_.below(knobs_->count());
      while (!fine && knobs_->grain(knob) == Knobs::Grain::operation) knob = dice_.below(knobs_->count());
      setting.values[knob] += step * dice_.bell() * (knobs_->grain(knob) >= Knobs::Grain::part ? 3 : 1);
    } while (dice_.chance(0.5));
    return setting;
  }

  void climb() {
    while (may_spend(1, 2 * exam_work_)) {
      const std::vector<Candidate>& leaders = shortlist_.leaders();
      std::vector<Candidate> batch(quick_ ? kBatch : 2);
      for (Candidate& candidate : batch)
        candidate.setting = neighbour_of(leaders[dice_.below(1 + dice_.below(leaders.size()))].setting);
      shortlist_.examine(*knobs_, batch, 0.003);
    }
  }

  const Model& model_;
  const SearchOptions& options_;
  double budget_;
  Dice dice_{1};
  Judge judge_;
  Exam plain_;
  double exam_work_;
  bool quick_;  // Whether the budget pays for hundreds of plain exams.
  Shortlist shortlist_;
  std::optional<Knobs> knobs_;
};

}  // namespace

Regime search_group(const Model& model, const Trial& trial, const SearchOptions& options, double budget,
                    const std::vector<std::function<Regime()>>& rules) {
  return GroupSearch(model, trial, options, budget).run(rules);
}

}  // namespace echelon::sim
