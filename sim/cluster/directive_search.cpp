#include "sim/cluster/directive_search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "sim/search/fixed_rules.h"
#include "sim/search/judge.h"

namespace echelon::sim {
namespace {

/// About two seconds on two cores.
constexpr double kWorkOfAReplan = 3.5e8;
constexpr double kShareOfTheFinal = 0.35;
constexpr std::ptrdiff_t kMostFinalists = 3;
/// What a change must gain, so that plans do not flap; and what turns must, since they rest on clocks.
constexpr double kWorthAChange = 0.001;
constexpr double kWorthTurns = 0.01;
constexpr std::array kWeights{1.0, 0.7, 0.5, 0.3};

using Directives = std::vector<Directive>;

/// Climbs from the best of a few starts, one job at a time.
class DirectiveSearch {
 public:
  DirectiveSearch(const Model& model, const std::vector<Party>& parties, const SearchOptions& options)
      : model_(model),
        parties_(parties),
        options_(options),
        classes_(options.classes.value()),
        budget_(options.effort * kWorkOfAReplan),
        judge_(model, [](std::uint64_t) {}) {
    jobs_.reserve(parties.size());
    for (int job = 0; job < std::ssize(parties); ++job) jobs_.emplace_back(model, job);
    const auto free_jobs = static_cast<double>(std::ranges::count_if(parties_, &Party::is_free));
    set_exams((1 - kShareOfTheFinal) * budget_ / (10 + 6 * free_jobs));
  }

  struct Standing {
    Directives directives;
    double score = -kInfinity;
    double gain = 1;
  };

  Standing run() {
    Standing best;
    const std::vector<Directives> starts = this->starts();
    for (const Directives& start : starts) consider({start}, best, kWorthAChange);
    const bool may_take_turns = options_.phases && can_take_turns();
    climb(best, may_take_turns ? 0.3 : 1 - kShareOfTheFinal,
          [&](const Directives& from, std::size_t job) { return moves(from, job); });
    const std::vector<Directives> leaders = std::exchange(leaders_, {});
    const Standing in_turns = may_take_turns ? take_turns(starts[1]) : Standing{};

    // Whatever leads on a few short runs has partly fitted their chance. So the leaders meet on new ones.
    std::vector<Directives> finalists(leaders.end() - std::min(std::ssize(leaders), kMostFinalists),
                                      leaders.end());
    set_exams(kShareOfTheFinal * budget_ / static_cast<double>(finalists.size() + 4));
    Standing winner;
    consider({starts[0]}, winner, 0);
    consider({starts[1]}, winner, kWorthAChange);
    consider(finalists, winner, kWorthAChange);
    if (!in_turns.directives.empty()) consider({in_turns.directives}, winner, kWorthTurns);
    return winner;
  }

 private:
  /// New ones, as long and as many as cost a candidate that much work.
  void set_exams(double work) {
    constexpr double kShortest = 4;  // In iterations of the slowest job.
    constexpr double kLongest = 120;
    Trial trial;
    Seconds slowest{0};
    for (int job = 0; job < std::ssize(parties_); ++job) {
      trial.jobs.push_back({job});
      slowest = std::max(slowest, model_.jobs()[job].timeline.end);
    }
    const auto exams_of = [&](double iterations, std::size_t count) {
      trial.horizon = iterations * slowest;
      std::vector<Trial> trials;
      // Seeds that users can give are small, so the search never meets one of them.
      while (trials.size() < count) trials.push_back(trial.shaken(model_, Hardware::kUsualJitter, --seed_));
      return judge_.set(std::move(trials));
    };
    if (work_of_one_ == 0)
      work_of_one_ = static_cast<double>(exams_of(kShortest, 1)[0].fair.work) / kShortest;
    const double iterations = work / work_of_one_;
    const int count = std::clamp(static_cast<int>(iterations / 16), 1, 6);
    exams_ = exams_of(std::clamp(iterations / count, kShortest, kLongest), count);
  }

  /// True if one of them took the lead.
  bool consider(const std::vector<Directives>& candidates, Standing& best, double margin) {
    constexpr double kCostOfAShortfall = 10;  // More than any gain.
    const auto regime_of = [&](std::size_t index) {
      Regime regime{.classes = classes_};
      for (std::size_t job = 0; job < jobs_.size(); ++job)
        regime.orders.push_back(jobs_[job].order_under(candidates[index][job]));
      return regime;
    };
    const std::vector<Marks> marks = judge_.mark(candidates.size(), regime_of, exams_);
    const double before = best.score;
    for (std::size_t index = 0; index < marks.size(); ++index) {
      const double shortfall = marks[index].shortfall(options_.floor);
      const double score = marks[index].gain - (shortfall > 0 ? kCostOfAShortfall * (1 + shortfall) : 0);
      if (score > std::max(best.score, before + margin)) best = {candidates[index], score, marks[index].gain};
    }
    if (best.score > before) leaders_.push_back(best.directives);
    return best.score > before;
  }

  template <typename Moves>
  void climb(Standing& best, double share_of_budget, Moves moves_from) {
    const double margin = kWorthAChange / static_cast<double>(jobs_.size());
    for (std::size_t job = 0, idle = 0; idle < jobs_.size(); job = (job + 1) % jobs_.size()) {
      if (static_cast<double>(judge_.work()) > share_of_budget * budget_) return;
      const bool gained = parties_[job].is_free && consider(moves_from(best.directives, job), best, margin);
      idle = gained ? 0 : idle + 1;
    }
  }

  /// The job's most urgent role gets one class and its least urgent the other. Small messages stay first.
  void set_classes(Directive& directive, std::size_t job, int soon, int late) const {
    const std::vector<Role>& roles = jobs_[job].roles();
    if (roles.empty() || !parties_[job].has_classes) return;
    directive.classes = {0, (soon + late) / 2, late, late};
    directive.classes.at(static_cast<std::size_t>(roles.back())) = late;
    directive.classes.at(static_cast<std::size_t>(roles.front())) = soon;
  }

  /// As they are, all alike, as with no plan, and by how much each job computes for its traffic.
  std::vector<Directives> starts() const {
    std::vector<Directives> starts(classes_ > 1 ? 5 : 2);
    const std::vector<int> ranking = by_intensity(model_);
    for (std::size_t job = 0; job < parties_.size(); ++job) {
      const auto& [directive, is_free, has_classes] = parties_[job];
      const Directive& local = is_free && has_classes ? local_directive(directive.job, classes_) : directive;
      for (Directives& start : starts) start.push_back(&start == &starts[0] ? directive : local);
      if (!is_free) continue;
      for (Directives& start : starts) start[job].cycle = {};
      if (classes_ == 1) continue;
      const auto place = static_cast<int>(std::find(ranking.begin(), ranking.end(), job) - ranking.begin());
      const int level = spread_over_classes(place, static_cast<int>(ranking.size()), classes_);
      set_classes(starts[1][job], job, classes_ - 1, classes_ - 1);
      set_classes(starts[3][job], job, level, level);
      set_classes(starts[4][job], job, jobs_[job].roles().size() > 1 ? 0 : level, level);
    }
    return starts;
  }

  std::vector<Directives> moves(const Directives& from, std::size_t job) const {
    std::vector<Directives> moves;
    const std::vector<Role>& roles = jobs_[job].roles();
    if (roles.empty()) return moves;
    const int was_soon = from[job].class_of(roles.front());
    const int was_late = from[job].class_of(roles.back());
    for (int soon = 0; soon < classes_ && parties_[job].has_classes; ++soon) {
      for (int late = soon; late < (roles.size() > 1 ? classes_ : soon + 1); ++late) {
        const bool is_a_step = roles.size() == 1 || soon == was_soon || late == was_late ||
                               std::max(std::abs(soon - was_soon), std::abs(late - was_late)) == 1;
        if (is_a_step && (soon != was_soon || late != was_late))
          set_classes(moves.emplace_back(from)[job], job, soon, late);
      }
    }
    // A pace leaves links idle, so it is only for where the switches cannot tell jobs apart.
    for (const double weight : kWeights) {
      if (classes_ > 1 || roles.back() == Role::blocking || weight == from[job].weight) continue;
      Directive& directive = moves.emplace_back(from)[job];
      directive.weight = weight;
      directive.pace = {weight < 1 ? weight * jobs_[job].nic_rate().bits_per_second : 0};
    }
    return moves;
  }

  bool can_take_turns() const {
    for (std::size_t job = 0; job < jobs_.size(); ++job) {
      if (!parties_[job].is_free || !jobs_[job].silence() || exams_[0].fair.jobs[job].speed() == 0)
        return false;
    }
    return true;
  }

  /// Each job gets a whole number of turns in the slowest one's iteration, and the links need time for all.
  /// They share a class, or one that overran a little would be starved for its neighbour's whole turn.
  Standing take_turns(Directives directives) {
    constexpr int kPhases = 12;
    double slowest = kInfinity;
    for (const JobOutcome& job : exams_[0].fair.jobs) slowest = std::min(slowest, job.speed());
    std::vector<double> turns;
    std::map<std::uint32_t, double> loads;
    Seconds least{0};
    for (const JobModel& job : model_.jobs()) {
      const double own = turns.emplace_back(std::round(exams_[0].fair.jobs[turns.size()].speed() / slowest));
      least = std::max(least, own * job.timeline.end);
      for (const auto [link, seconds] : job.loads)
        least = std::max(least, Cycle::kRoomOnLinks * Seconds{loads[link] += own * seconds});
    }
    const auto with_each_period = [&](const Directives& from) {
      std::vector<Directives> candidates;
      for (const double room : {1.03, 1.06, 1.1, 1.15}) {
        if (room * least > Cycle::kLongestPeriod) break;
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
  Judge judge_;
  std::vector<DirectedJob> jobs_;
  std::vector<Exam> exams_;
  double work_of_one_ = 0;  // Iteration of the slowest job.
  std::uint64_t seed_ = 0;
  std::vector<Directives> leaders_;  // In the order in which they took the lead.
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

}  // namespace echelon::sim
