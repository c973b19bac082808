#include "cluster/planning/directive_search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "cluster/planning/directive_moves.h"
#include "sim/search/evaluator.h"
#include "sim/search/fixed_rules.h"
#include "sim/search/random_source.h"

namespace echelon::cluster {
namespace {

/// About three seconds on two cores.
constexpr double kWorkOfAReplan = 2.3e8;
constexpr double kShareOfTheFinal = 0.25;
constexpr std::ptrdiff_t kMostFinalists = 3;
constexpr int kMostRestarts = 16;
constexpr int kLeapsInAStep = 3;
/// What a change must gain, so that plans do not flap; and what turns must, since they rest on clocks.
constexpr double kWorthAChange = 0.001;
constexpr double kWorthTurns = 0.01;
/// In iterations of the slowest job. Turns take a while to fall apart.
constexpr double kLongestSample = 120;
constexpr double kShortestSample = 4;

using Directives = std::vector<Directive>;

/// Climbs from a few starts, the best first, one job at a time.
class DirectiveSearch {
 public:
  DirectiveSearch(const Model& model, const std::vector<Party>& parties, const SearchOptions& options)
      : model_(model),
        parties_(parties),
        options_(options),
        classes_(options.classes.value()),
        budget_(options.effort * kWorkOfAReplan),
        evaluator_(model, [this](std::uint64_t work) {
          if (options_.on_progress && budget_ > 0) options_.on_progress(static_cast<double>(work) / budget_);
        }) {
    jobs_.reserve(parties.size());
    for (int job = 0; job < std::ssize(parties); ++job) jobs_.emplace_back(model, job);
    const auto free_jobs = static_cast<double>(std::ranges::count_if(parties_, &Party::is_free));
    set_samples((1 - kShareOfTheFinal) * budget_ / (10 + 10 * free_jobs),
                options.phases && classes_ == 1 ? kLongestSample : 2 * kShortestSample);
  }

  struct Standing {
    Directives directives;
    double score = -kInfinity;
    double gain = 1;
  };

  Standing run() {
    const std::vector<Directives> starts = this->starts();
    const bool may_take_turns = options_.phases && can_take_turns();
    std::vector<Standing> climbers(starts.size());
    for (std::size_t start = 0; start < starts.size(); ++start) consider({starts[start]}, climbers[start], 0);
    const auto is_better = [](const Standing& a, const Standing& b) { return a.score > b.score; };
    std::ranges::stable_sort(climbers, is_better);
    const double share = may_take_turns ? 0.3 : 1 - kShareOfTheFinal;
    const auto moves_from = [&](const Directives& from, std::size_t job) { return moves(from, job); };
    climbers.resize(std::min<std::size_t>(climbers.size(), 2));
    for (Standing& climber : climbers) climb(climber, share, moves_from);
    for (int restart = 0; restart < kMostRestarts && classes_ > 1 && !has_spent(share); ++restart) {
      Standing climber;
      consider({shuffled(starts[1])}, climber, 0);
      climb(climber, share, moves_from);
    }
    std::vector<Standing> leaders = std::exchange(leaders_, {});
    shortfall_cost_ = 1e9;  // More than any gain.
    const Standing in_turns = may_take_turns ? take_turns(starts[1]) : Standing{};

    // Whatever leads on a few short runs has partly fitted their chance. So the leaders meet on new ones.
    std::ranges::stable_sort(leaders, is_better);
    const auto ties = std::unique(leaders.begin(), leaders.end(),
                                  [](const Standing& a, const Standing& b) { return a.score == b.score; });
    leaders.erase(std::min(ties, leaders.begin() + std::min(std::ssize(leaders), kMostFinalists)),
                  leaders.end());
    std::vector<Directives> finalists(leaders.size());
    std::ranges::transform(leaders, finalists.begin(), &Standing::directives);
    set_samples(kShareOfTheFinal * budget_ / static_cast<double>(finalists.size() + 3), kLongestSample);
    Standing winner;
    consider({starts[0]}, winner, 0);
    consider({starts[1]}, winner, kWorthAChange);
    consider(finalists, winner, kWorthAChange);
    if (!in_turns.directives.empty()) consider({in_turns.directives}, winner, kWorthTurns);
    return winner;
  }

 private:
  /// New ones, as long and as many as cost a candidate that much work.
  void set_samples(double work, double longest) {
    Trial trial{.whole_iterations = true};
    Seconds slowest{0};
    for (int job = 0; job < std::ssize(parties_); ++job) {
      trial.jobs.push_back({job});
      slowest = std::max(slowest, model_.jobs()[job].timeline.end);
    }
    const auto samples_of = [&](double iterations, std::size_t count) {
      trial.horizon = iterations * slowest;
      std::vector<Trial> trials;
      // Seeds that users can give are small, so the search never meets one of them.
      while (trials.size() < count) trials.push_back(trial.jittered(model_, Hardware::kUsualJitter, --seed_));
      return evaluator_.sample(std::move(trials));
    };
    if (work_of_one_ == 0)
      work_of_one_ = static_cast<double>(samples_of(kShortestSample, 1)[0].fair.work) / kShortestSample;
    const double iterations = work / work_of_one_;
    const int count = std::clamp(static_cast<int>(iterations / (kShortestSample + 1)), 1, 6);
    samples_ = samples_of(std::clamp(iterations / count, kShortestSample, longest), count);
  }

  /// True if one of them took the lead.
  bool consider(const std::vector<Directives>& candidates, Standing& best, double margin) {
    const auto scheduling_of = [&](std::size_t index) {
      Scheduling scheduling{.classes = classes_};
      for (std::size_t job = 0; job < jobs_.size(); ++job)
        scheduling.orders.push_back(jobs_[job].order_under(candidates[index][job]));
      return scheduling;
    };
    const std::vector<Gains> gains = evaluator_.evaluate(candidates.size(), scheduling_of, samples_);
    const double before = best.score;
    for (std::size_t index = 0; index < gains.size(); ++index) {
      const double shortfall = gains[index].shortfall(options_.floor);
      const double score = gains[index].gain - shortfall_cost_ * shortfall;
      if (shortfall == 0) leaders_.push_back({candidates[index], score, gains[index].gain});
      if (score > std::max(best.score, before + margin)) best = {candidates[index], score, gains[index].gain};
    }
    return best.score > before;
  }

  bool has_spent(double share) const { return static_cast<double>(evaluator_.work()) > share * budget_; }

  template <typename Moves>
  void climb(Standing& best, double share_of_budget, Moves moves_from) {
    const double margin = kWorthAChange / static_cast<double>(jobs_.size());
    for (std::size_t job = 0, idle = 0; idle < jobs_.size(); job = (job + 1) % jobs_.size()) {
      if (has_spent(share_of_budget)) return;
      const bool gained = parties_[job].is_free && consider(moves_from(best.directives, job), best, margin);
      idle = gained ? 0 : idle + 1;
    }
  }

  /// As they are, all alike, as with no plan, by how much each job computes for its traffic, and all alike
  /// but for haste.
  std::vector<Directives> starts() const {
    std::vector<Directives> starts(classes_ > 1 ? 6 : 2);
    const std::vector<int> ranking = by_intensity(model_);
    for (std::size_t job = 0; job < parties_.size(); ++job) {
      const auto& [directive, is_free, has_classes] = parties_[job];
      const Directive& local = is_free && has_classes ? local_directive(directive.job, classes_) : directive;
      for (Directives& start : starts) start.push_back(&start == &starts[0] ? directive : local);
      if (!is_free) continue;
      for (Directives& start : starts) start[job].cycle = {};
      if (classes_ == 1 || !has_classes) continue;
      const auto place = static_cast<int>(std::find(ranking.begin(), ranking.end(), job) - ranking.begin());
      const int level = spread_over_classes(place, static_cast<int>(ranking.size()), classes_);
      set_classes(starts[1][job], jobs_[job], classes_ - 1, classes_ - 1);
      set_classes(starts[3][job], jobs_[job], level, level);
      hasten(starts[4][job] = starts[1][job], jobs_[job], 3);
      hasten(starts[5][job] = starts[4][job], jobs_[job], 2);
    }
    return starts;
  }

  Directives shuffled(Directives directives) {
    for (std::size_t job = 0; job < jobs_.size(); ++job) {
      if (parties_[job].is_free && parties_[job].has_classes)
        shuffle_classes(directives[job], jobs_[job], random_);
    }
    return directives;
  }

  std::vector<Directives> moves(const Directives& from, std::size_t job) {
    std::vector<Directives> moves;
    if (classes_ > 1 && !parties_[job].has_classes) return moves;
    // A pace leaves links idle, so it is only for where the switches cannot tell jobs apart.
    for (Directive& move : (classes_ > 1 ? with_other_classes : with_other_paces)(from[job], jobs_[job]))
      moves.emplace_back(from)[job] = std::move(move);
    for (int leap = 0; leap < kLeapsInAStep && classes_ > 1; ++leap)
      shuffle_classes(moves.emplace_back(from)[job], jobs_[job], random_);
    if (classes_ == 1 || from[job].class_of(Role::bulk) < classes_ - 1) return moves;
    // From the last class, a job can yield only if the others move up.
    Directives& yielding = moves.emplace_back(from);
    for (std::size_t other = 0; other < jobs_.size(); ++other) {
      if (other != job && parties_[other].is_free && parties_[other].has_classes)
        hasten(yielding[other], jobs_[other], 0);
    }
    return moves;
  }

  bool can_take_turns() const {
    for (std::size_t job = 0; job < jobs_.size(); ++job) {
      if (!parties_[job].is_free || !jobs_[job].silence() || samples_[0].fair.jobs[job].speed() == 0)
        return false;
    }
    return true;
  }

  /// Each job gets a whole number of turns in the slowest one's iteration, and the links need time for all.
  /// They share a class, or one that overran a little would be starved for its neighbour's whole turn.
  Standing take_turns(Directives directives) {
    constexpr int kPhases = 12;
    double slowest = kInfinity;
    for (const JobOutcome& job : samples_[0].fair.jobs) slowest = std::min(slowest, job.speed());
    std::vector<double> turns;
    std::map<std::uint32_t, double> loads;
    Seconds least{0};
    for (const JobModel& job : model_.jobs()) {
      const double own =
          turns.emplace_back(std::round(samples_[0].fair.jobs[turns.size()].speed() / slowest));
      least = std::max(least, own * job.timeline.end);
      for (const auto [link, seconds] : job.loads)
        least = std::max(least, TimeSlots::kRoomOnLinks * Seconds{loads[link] += own * seconds});
    }
    const auto with_each_period = [&](const Directives& from) {
      std::vector<Directives> candidates;
      for (const double room : {1.03, 1.06, 1.1, 1.15}) {
        if (room * least > TimeSlots::kLongestPeriod) break;
        for (std::size_t job = 0; Directive & directive : candidates.emplace_back(from)) {
          const Seconds period = room * least / turns[job++];
          directive.cycle = {period, directive.cycle.phase / directive.cycle.period * period};
        }
      }
      return candidates;
    };
    // By name, since a job whose phase changes with each replan loses a turn each time.
    const auto place_of = [&](std::size_t job) {
      return std::ranges::count_if(
          parties_, [&](const Party& other) { return other.directive.job < parties_[job].directive.job; });
    };
    for (std::size_t job = 0; job < jobs_.size(); ++job) {
      directives[job].weight = 1;
      directives[job].pace = {};
      directives[job].cycle = {Seconds{jobs_.size()}, Seconds{place_of(job)}};
      directives[job].silence = *jobs_[job].silence();
    }
    Standing best;
    if (!consider(with_each_period(directives), best, 0)) return best;
    climb(best, 1 - kShareOfTheFinal, [&](const Directives& from, std::size_t job) {
      std::vector<Directives> moves(place_of(job) == 0 ? 0 : kPhases, from);
      for (std::size_t step = 0; step < moves.size(); ++step)
        moves[step][job].cycle.phase = from[job].cycle.period * step / kPhases;
      return place_of(job) == 0 ? with_each_period(from) : moves;
    });
    return best;
  }

  const Model& model_;
  const std::vector<Party>& parties_;
  const SearchOptions& options_;
  int classes_;
  double budget_;
  Evaluator evaluator_;
  std::vector<DirectedJob> jobs_;
  std::vector<Sample> samples_;
  double work_of_one_ = 0;  // Iteration of the slowest job.
  std::uint64_t seed_ = 0;
  std::vector<Standing> leaders_;  // All that have kept the floor.
  /// A climb may pass below the floor. A result may not.
  double shortfall_cost_ = 0.1;
  RandomSource random_{1};
};

}  // namespace

double search_directives(const Model& model, std::vector<Party>& parties, const SearchOptions& options) {
  const DirectiveSearch::Standing best = DirectiveSearch(model, parties, options).run();
  for (std::size_t job = 0; job < parties.size(); ++job) {
    Directive& directive = parties[job].directive = best.directives.at(job);
    if (!directive.takes_turns()) directive.silence = {};
  }
  return best.gain;
}

}  // namespace echelon::cluster
