#include "nccl-plugin/attribution/prioritizer.h"

#include <fmt/core.h>

#include <random>

#include "base/hash.h"
#include "base/input_error.h"
#include "base/text.h"
#include "nccl-plugin/base/log.h"
#include "nccl-plugin/base/process.h"
#include "scheduler/plan/plan_file.h"

namespace echelon::plugin {
namespace {

std::optional<SeenOperation> as_plans_name_it(const Watched& watched) {
  const auto& [id, hash, rank, ranks] = watched.communicator;
  const Recording::Call& call = watched.call;
  const auto kind = transfer_kind_named(name_of(call.operation));
  if (!kind || call.peer == rank) return std::nullopt;
  return SeenOperation{id, ranks, rank, *kind, call.peer, call.size};
}

const JobPlan& job_in(const Plan& plan, const Settings& settings) {
  std::vector<std::string> names;
  for (const JobPlan& job : plan.jobs) {
    if (job.name == settings.job || (settings.job.empty() && plan.jobs.size() == 1)) return job;
    names.push_back(job.name);
  }
  throw InputError({settings.plan},
                   "ECHELON_JOB must name one of the plan's jobs; " + suggest(settings.job, names));
}

}  // namespace

Prioritizer::Prioritizer(const Settings& settings, ActivePlan& plan)
    : plan_(plan),
      ordering_{settings.policy != Policy::fair, settings.rule, settings.traffic_classes(),
                std::random_device()()},
      takes_deadlines_(settings.policy == Policy::echelon || settings.policy == Policy::plan),
      needs_evidence_(settings.policy == Policy::echelon),
      summary_(ordering_.is_on ? "no plan, so order by inferred roles" : "ordering off"),
      job_(settings.cluster_job) {
  if (settings.rule != nullptr) summary_ = fmt::format("order by the rule {}", settings.rule->name);
  if (needs_evidence_) summary_ = "no plan, so no order until a trial shows that one helps";
  try {
    if (takes_deadlines_ && !settings.plan.empty()) load_the_plan_file(settings);
  } catch (const InputError& error) {
    log_warning(fmt::format("{}. Going on without the plan.", error.what()));
  }
  if (settings.compares) summary_ += "; compared with NCCL's behaviour";
}

void Prioritizer::load_the_plan_file(const Settings& settings) {
  const Plan plan = load_plan(settings.plan);
  const JobPlan& job = job_in(plan, settings);
  const auto rank = launcher_rank();
  if (!rank) throw InputError({settings.plan}, "this process's rank is not known; set ECHELON_RANK");
  if (*rank >= job.rank_count) {
    throw InputError({settings.plan}, fmt::format("job {} has {} ranks, and this process is rank {}",
                                                  quote(job.name), job.rank_count, *rank));
  }
  const int classes = ordering_.traffic_classes;
  if (plan.traffic_classes != classes) {
    log_warning(
        fmt::format("the plan {} was made for {} traffic class{}, and ECHELON_DSCP and ECHELON_SL give this "
                    "job {}, so its prediction does not hold. Plan again with --classes {}.",
                    printable(settings.plan), plan.traffic_classes, plan.traffic_classes == 1 ? "" : "es",
                    classes, classes));
  }
  plan_.follow(plan, job, *rank);
  is_order_given_ = true;
  ordering_.scope = mix(hash_of(job.name), hash_of(settings.plan));
  // A job cannot judge a plan that has it give way to others.
  needs_evidence_ = needs_evidence_ && plan.jobs.size() == 1 && job.period <= Seconds{0};
  if (plan.jobs.size() > 1) job_ = "plan " + settings.plan;
  summary_ = fmt::format("plan {} (job {}, rank {})", printable(settings.plan), quote(job.name), *rank);
  if (needs_evidence_) summary_ += ", once a trial shows that it helps";
  if (job.period > Seconds{0}) summary_ += ", with a time slot every " + to_string(job.period);
}

void Prioritizer::prioritize_by_role(Tag& tag) const {
  const Ordering ordering{
      .is_on = ordering_.is_on, .traffic_classes = ordering_.traffic_classes, .scope = ordering_.scope};
  tag.set(decide(ordering,
                 {.role = tag.role, .allowed = needs_evidence_ ? std::optional(Mode::fair) : std::nullopt}));
}

void Prioritizer::prioritize(OperationFacts facts, const Hints& hints, const Cursor::Advice& advice,
                             Watched& watched, Tag& tag) {
  const std::optional<SeenOperation> seen = as_plans_name_it(watched);
  const ActivePlan::Match match = plan_.match(seen, watched.enqueued);
  if (seen && match.is_in_force && !match.planned) warn_of_a_miss(*seen, match.ambiguity);
  facts.has_a_plan = match.is_in_force;
  facts.planned = match.planned;
  if (hints.deadline && takes_deadlines_) {
    is_order_given_ = true;  // Learned deadlines cannot be compared with it.
    facts.hinted_deadline = match.offset + *hints.deadline;
  }
  if (!is_order_given_) facts.learned_deadline = advice.offset + advice.due;
  // The coordinator judges its own plans, as only it sees all the jobs.
  const bool is_coordinated = match.is_in_force && !plan_.is_from_a_file();
  if (needs_evidence_ && !is_coordinated) facts.allowed = advice.mode;
  // It has not reckoned with what its plan lacks, so that must get ahead of no other job, unless it is small.
  if (is_coordinated && !match.planned && facts.size > kLargestBlockingCollective) facts.allowed = Mode::fair;

  if (advice.is_baseline) facts.allowed = Mode::fair;

  Ordering ordering = ordering_;
  if (!match.is_in_step) ordering.scope = own_scope_;
  tag.set(decide(ordering, facts));
  tag.position = match.position;
  tag.is_baseline = advice.is_baseline;
  tag.is_in_an_odd_pair = advice.is_in_an_odd_pair;
  tag.slot = advice.is_baseline ? 0 : match.slot;
  tag.iteration = advice.iteration;
  tag.is_on_trial = facts.allowed.has_value();
  watched.source = tag.source;
  watched.handling = advice;
  watched.handling.mode = is_coordinated ? Mode::planned : facts.allowed.value_or(Mode::fair);
}

void Prioritizer::warn_of_a_miss(const SeenOperation& operation, const std::string& ambiguity) {
  // Plans leave out small operations, and those that load weights.
  const bool matters = operation.size > kLargestBlockingCollective && !is_rooted(operation.kind);
  if (ambiguity.empty() && !matters) return;
  const bool is_the_first = warned_of_.insert(operation.communicator).second;
  if (!ambiguity.empty()) {
    log_warning(fmt::format("communicator {} is ambiguous: it could be {} in the plan. {}",
                            operation.communicator, ambiguity,
                            plan_.is_from_a_file() ? "Ordering it by its role." : "It is not ordered."));
  } else if (is_the_first) {
    log_warning(
        fmt::format("communicator {} runs operations that fit nothing left in the plan, such as a {} of {}. "
                    "{}",
                    operation.communicator, name_of(operation.kind), to_string(operation.size),
                    plan_.is_from_a_file() ? "Ordering those by role." : "Those are not ordered."));
  }
}

}  // namespace echelon::plugin
