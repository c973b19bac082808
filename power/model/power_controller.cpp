#include "power/model/power_controller.h"

#include <cmath>
#include <numeric>

#include "base/bisection.h"
#include "base/hash.h"

namespace echelon::sim {
namespace {

/// In steps. The last one's price also holds beyond it.
constexpr std::array<double, 4> kBlockEnds = {1, 8, 64, 512};
/// The lines hold only near where they were learned.
constexpr double kLongestMove = 0.08;
/// Paces vary at random by this much, so that there is something to learn from.
constexpr double kProbe = 0.02;
constexpr double kDeadlineMargin = 1.02;
/// A deadline that needs more is given up, as it would cost several others theirs.
constexpr double kMostUrgency = 8;
constexpr int kPriceRounds = 3;

}  // namespace

/// A job's own problem. Its speed at pace f is f / (a + (1 - a) f), and its power is fixed + slope x f. It
/// maximises GPUs x urgency^2 x speed - power / ease^2, where the block's price is 1 / ease^2.
struct PowerController::Agent {
  Learned* learned;
  double a, fixed, slope, gain, least, last, probe;
  double urgency;
  double work = 0;  // Seconds at full speed that its deadline needs; 0 with none to be met.
  std::array<double, kBlocks> seconds_before_deadline{};
  std::array<double, kBlocks> share_before_deadline{1, 1, 1, 1};
  double first_least = least, first_most = 1;

  double pace(double ease, double own_urgency) const {
    return (ease * own_urgency * gain - a) / (1 - a) + probe;
  }
  double first_pace(double ease) const { return std::clamp(pace(ease, urgency), first_least, first_most); }
  double speed(double pace) const { return pace / (a + (1 - a) * pace); }

  /// After its deadline, another job is taken to draw what this one does now.
  double watts(std::size_t block, double ease) const {
    if (block == 0) return fixed + slope * first_pace(ease);
    const double own = std::clamp(pace(ease, urgency), least, 1.0);
    return fixed + slope * (last + share_before_deadline[block] * (own - last));
  }

  void answer(const std::array<double, kBlocks>& eases) {
    const auto falls_short = [&](double tried) {
      double done = 0;
      for (std::size_t block = 0; block < kBlocks; ++block)
        done +=
            seconds_before_deadline[block] * speed(std::clamp(pace(eases[block], tried) - probe, least, 1.0));
      return done < work;
    };
    urgency = 1;
    if (work == 0 || !falls_short(1)) return;
    if (falls_short(kMostUrgency)) {
      work = 0;
    } else {
      urgency = highest_that(1, kMostUrgency, 10, falls_short) + kMostUrgency / 1024;
    }
  }
};

PowerController::Agent PowerController::learn(const Observed& job, double interval) {
  Learned& known = learned_[job.id];
  known.seen_in = steps_;
  const auto gpus = static_cast<double>(job.watts.size());
  if (known.watts.size() != job.watts.size()) {
    known.watts.assign(job.watts.size(), LineFit(1));
    known.first_watts = std::max(std::reduce(job.watts.begin(), job.watts.end()) / gpus, 1.0);
  }
  double watts = 0;
  double slope = 0;
  for (std::size_t gpu = 0; gpu < job.watts.size(); ++gpu) {
    known.watts[gpu].add((job.measured_at.empty() ? job.pace : job.measured_at[gpu]) - 1,
                         job.watts[gpu] / known.first_watts);
    watts += known.first_watts * known.watts[gpu].at(job.pace - 1);
    slope += known.first_watts * known.watts[gpu].slope();
  }
  slope = std::max({slope, 0.1 * watts, 1e-3});

  const double cycle = 1 / job.pace - 1;
  if (job.iteration_seconds) {
    if (known.first_seconds == 0) known.first_seconds = *job.iteration_seconds;
    known.seconds.add(cycle, *job.iteration_seconds / known.first_seconds);
  }
  const double now = std::max(known.seconds.at(cycle), 1e-3);
  const double clock_bound = std::clamp(known.seconds.slope() / job.pace, 0.02 * now, 0.85 * now) * job.pace;
  const double fastest = now - clock_bound * cycle;
  const double a = clock_bound / fastest;
  Agent agent{&known,
              a,
              watts - slope * job.pace,
              slope,
              std::sqrt(gpus * a / slope),
              job.least_pace,
              job.pace,
              (mix(job.id, steps_) % 2 == 0 ? kProbe : -kProbe),
              known.urgency};
  if (!job.deadline || known.first_seconds == 0 || job.deadline->seconds_left <= 0) return agent;

  const double left = job.deadline->seconds_left;
  const double needed = job.deadline->iterations_left * fastest * known.first_seconds;
  // The margin must not make a deadline hopeless that full speed would still meet.
  agent.work = needed > left * kDeadlineMargin ? 0 : std::min(needed * kDeadlineMargin, left * (1 - 1e-9));
  for (std::size_t block = 0; block < kBlocks; ++block) {
    const double begin = block == 0 ? 0 : kBlockEnds[block - 1] * interval;
    const double length = kBlockEnds[block] * interval - begin;
    agent.share_before_deadline[block] = std::clamp((left - begin) / length, 0.0, 1.0);
    agent.seconds_before_deadline[block] =
        block + 1 == kBlocks ? std::max(left - begin, 0.0) : agent.share_before_deadline[block] * length;
  }
  return agent;
}

std::vector<double> PowerController::step(std::span<const Observed> jobs, double budget, double interval) {
  ++steps_;
  std::vector<Agent> agents;
  agents.reserve(jobs.size());
  for (const Observed& job : jobs) agents.push_back(learn(job, interval));
  std::erase_if(learned_, [&](const auto& entry) { return entry.second.seen_in != steps_; });

  const auto is_within = [&](std::size_t block, double ease) {
    double watts = 0;
    for (const Agent& agent : agents) watts += agent.watts(block, ease);
    return watts <= budget;
  };
  const auto ease_of = [&](std::size_t block) {
    constexpr double kWidestLog = 8;
    return std::exp(highest_that(-kWidestLog, kWidestLog, block == 0 ? 22 : 13,
                                 [&](double log) { return is_within(block, std::exp(log)); }));
  };
  std::array<double, kBlocks> eases{};
  for (int round = 0; round < kPriceRounds; ++round) {
    for (std::size_t block = 0; block < kBlocks; ++block) eases[block] = ease_of(block);
    for (Agent& agent : agents) agent.answer(eases);
  }

  // The budget comes before the limit on a move.
  for (Agent& agent : agents) {
    agent.first_least = std::clamp(agent.last - kLongestMove, agent.least, 1.0);
    agent.first_most = std::clamp(agent.last + kLongestMove, agent.least, 1.0);
  }
  if (!is_within(0, 0)) {
    for (Agent& agent : agents) agent.first_least = agent.least;
  }
  const double ease = ease_of(0);
  std::vector<double> paces;
  paces.reserve(agents.size());
  for (const Agent& agent : agents) {
    paces.push_back(agent.first_pace(ease));
    agent.learned->urgency = agent.urgency;
  }
  return paces;
}

}  // namespace echelon::sim
