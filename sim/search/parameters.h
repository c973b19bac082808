#pragma once

#include "sim/search/search_options.h"

namespace echelon::sim {

/// The ways in which a plan can tell jobs apart.
enum class Family {
  deadlines,  ///< Fluid model: one order by deadline across jobs, with offsets.
  weights,    ///< Fluid model: weighted shares. All zeros is fair sharing.
  classes,    ///< Plugin: deadlines at the gates, and classes in the fabric.
  slots,      ///< As classes, and each job has time slots.
  amended     ///< As classes, and all zeros is the best of the starting points.
};

/// One point of the search.
struct Setting {
  Family family;
  std::vector<double> values;  ///< One for each parameter, on a scale where 1 is a bold step.
};

/// Turns a few numbers into an order for a group of jobs.
///
/// A transfer's delay is a sum of parameters, from coarse to fine: its job's, its kind's, a slope over the
/// iteration, its part of the iteration, and its own, which it shares with its twins in other replicas.
/// So one step can move a whole job or a single operation. A lone job's replicas can also be staggered,
/// so that they take turns on a link that they share.
class Parameters {
 public:
  enum class Grain { job, kind, slope, part, operation, slots };

  /// `fair` is the outcome of `trial`, whose jobs make the group. `start` is for Family::amended.
  Parameters(const Model& model, const Trial& trial, const Outcome& fair, const SearchOptions& options,
             Scheduling start);

  std::size_t count() const { return grains_.size(); }
  Grain grain(std::size_t parameter) const { return grains_[parameter]; }
  /// Moves a whole job of the group ahead of the others.
  void favour(std::size_t job, double step, Setting& setting) const;
  Scheduling scheduling_of(const Setting& setting) const;

 private:
  struct Term {
    std::size_t parameter;
    double factor;
  };

  struct Twins {
    std::vector<TaskIndex> tasks;
    std::vector<Term> terms;
  };

  struct Member {
    int job;
    Seconds fair_iteration;
    JobOrder by_slack;
    std::vector<Twins> operations;
    std::size_t bias = 0;  // Parameters.
    std::size_t pace = 0;  // Stretches its deadlines; for a lone job, staggers its replicas.
    std::size_t phase = 0;
    int slots = 1;  // Its iterations in the longest period.
  };

  std::size_t add_parameter(Grain grain);
  void add_operations(Member& member);
  void add_slots();
  JobOrder order_of(const Member& member, const Setting& setting) const;

  const Model& model_;
  const SearchOptions& options_;
  std::optional<int> classes_;
  Scheduling start_;
  std::vector<Grain> grains_;
  std::vector<Member> members_;
  std::size_t period_parameter_ = 0;
  Seconds least_period_{0};
};

}  // namespace echelon::sim
