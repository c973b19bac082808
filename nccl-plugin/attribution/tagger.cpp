#include "nccl-plugin/attribution/tagger.h"

#include <fmt/core.h>
#include <unistd.h>

#include <utility>

#include "base/hash.h"
#include "base/input_error.h"
#include "base/text.h"
#include "nccl-plugin/base/log.h"
#include "nccl-plugin/base/process.h"
#include "scheduler/plan/plan_file.h"

namespace echelon::plugin {
namespace {

/// Keeps the numbers of other processes' communicators apart from ours, and legible in the log.
constexpr CommunicatorId kCommunicatorsPerOrigin = 1'000'000;

// NCCL reports a step on the thread that then sends or receives it.
struct LatestEvents {
  EventHandle send;
  EventHandle receive;
  EventHandle proxy_operation;
};
thread_local LatestEvents latest;  // As one, since each look-up is a call in a loaded library.
thread_local std::uint64_t group_number = 0;

std::optional<TransferKind> planned_kind(Operation operation) {
  return transfer_kind_named(name_of(operation));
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

Tagger::Tagger(const Settings& settings)
    : ordering_(settings.policy != Policy::fair),
      takes_deadlines_(settings.policy == Policy::echelon || settings.policy == Policy::plan),
      rule_(settings.rule),
      traffic_classes_(settings.traffic_classes()),
      order_source_(ordering_ ? "no plan, so order by inferred roles" : "ordering off"),
      job_(settings.cluster_job),
      needs_evidence_(settings.policy == Policy::echelon),
      watcher_(settings, origins_.own(), throttle_) {
  if (rule_ != nullptr) order_source_ = fmt::format("order by the rule {}", rule_->name);
  if (needs_evidence_) order_source_ = "no plan, so no order until a trial shows that one helps";
  try {
    if (takes_deadlines_ && !settings.plan.empty()) load_plan_for(settings);
  } catch (const InputError& error) {
    log_warning(fmt::format("{}. Going on without the plan.", error.what()));
  }
  untagged_ = tag_of_a_stranger(Role::unknown, kUnknownCommunicator);
}

void Tagger::load_plan_for(const Settings& settings) {
  const Plan plan = load_plan(settings.plan);
  const JobPlan& job = job_in(plan, settings);
  const auto rank = launcher_rank();
  if (!rank) throw InputError({settings.plan}, "this process's rank is not known; set ECHELON_RANK");
  if (*rank >= job.rank_count) {
    throw InputError({settings.plan}, fmt::format("job {} has {} ranks, and this process is rank {}",
                                                  quote(job.name), job.rank_count, *rank));
  }
  matcher_.emplace(job, *rank);
  planned_classes_ = plan.traffic_classes;
  if (planned_classes_ != traffic_classes_) {
    log_warning(
        fmt::format("the plan {} was made for {} traffic class{}, and ECHELON_DSCP and ECHELON_SL give this "
                    "job {}, so its prediction does not hold. Plan again with --classes {}.",
                    printable(settings.plan), planned_classes_, planned_classes_ == 1 ? "" : "es",
                    traffic_classes_, traffic_classes_));
  }
  plan_sets_levels_ = plan.traffic_classes > 1 || plan.jobs.size() > 1;
  scope_ = mix(hash_of(job.name), hash_of(settings.plan));
  order_source_ = fmt::format("plan {} (job {}, rank {})", printable(settings.plan), quote(job.name), *rank);
  // A job cannot judge a plan that has it give way to others.
  needs_evidence_ = needs_evidence_ && plan.jobs.size() == 1 && job.period <= Seconds{0};
  if (plan.jobs.size() > 1) job_ = "plan " + settings.plan;
  if (needs_evidence_) order_source_ += ", once a trial shows that it helps";
  take_the_order_as_given();
  if (job.period <= Seconds{0}) return;
  turnstile_.emplace(TimeSlots{job.period, job.phase});
  order_source_ += ", taking turns every " + to_string(job.period);
}

void Tagger::take_the_order_as_given() {
  if (!std::exchange(is_order_given_, true)) watcher_.take_the_order_as_given();
}

std::string Tagger::job() {
  const std::lock_guard lock(mutex_);
  return job_;
}

Tagger::Context Tagger::open_communicator(int hosts, int ranks, std::uint64_t hash, bool trust_net_events) {
  const std::lock_guard lock(mutex_);
  trust_net_events_ = trust_net_events;
  profiler_status_known_ = true;
  if (communicators_.empty()) ticket_ = origins_.own().memory().publish();
  communicators_[++last_communicator_] = {hosts, ranks};
  set_hash(last_communicator_, hash);
  // A job's first communicator usually has all its ranks.
  if (job_.empty() && hash != 0) job_ = fmt::format("communicator {:x}", hash);
  watcher_.open_communicator(needs_evidence_ ? job_ : "");
  return {last_communicator_, ticket_};
}

void Tagger::set_hash(CommunicatorId id, std::uint64_t hash) {
  communicators_.at(id).hash = hash;
  ids_by_hash_[hash % ids_by_hash_.size()] = (hash >> 32 << 32) | id;
}

/// Under PXN a process relays for other ranks of its own communicator, which must not count as others.
CommunicatorId Tagger::own_id_for(const Tag& relayed, std::uint32_t origin) const {
  const std::uint64_t own = ids_by_hash_[relayed.hash % ids_by_hash_.size()];
  if (relayed.hash >> 32 != 0 && own >> 32 == relayed.hash >> 32) return static_cast<CommunicatorId>(own);
  return relayed.communicator + origin * kCommunicatorsPerOrigin;
}

void Tagger::close_communicator(CommunicatorId communicator) {
  {
    const std::lock_guard lock(mutex_);
    if (communicators_.erase(communicator) == 0) return;
    if (matcher_) matcher_->forget(communicator);
  }
  watcher_.close_communicator(communicator);
  const std::lock_guard lock(mutex_);
  if (!communicators_.empty()) return;
  origins_.own().memory().clear();
  origins_.forget_others();
}

Tag Tagger::tag_for(Role role, CommunicatorId communicator) const {
  // With ordering off all sends are alike, so no NIC is ever contested.
  const Role treated_as = ordering_ ? role : Role::bulk;
  return {.communicator = communicator,
          .deadline = Deadline::of(treated_as),
          .role = role,
          .traffic_class = static_cast<std::uint8_t>(traffic_class_of(treated_as, traffic_classes_)),
          .scope = scope_,
          .source = ordering_ ? Source::inferred : Source::off,
          .level = Priority::level_of(treated_as)};
}

/// For a send whose operation is not known, which no trial can have covered.
Tag Tagger::tag_of_a_stranger(Role role, CommunicatorId communicator) const {
  Tag tag = tag_for(role, communicator);
  if (needs_evidence_) follow({}, tag);
  // NCCL leaves some operations unannounced, which must not look like those of another communicator.
  if (communicator == kUnknownCommunicator && role == Role::unknown) tag.source = Source::off;
  return tag;
}

EventHandle Tagger::announce(const Announcement& announcement) {
  const std::lock_guard lock(mutex_);
  const auto found = communicators_.find(announcement.communicator);
  if (found == communicators_.end()) return EventHandle::unknown();
  Communicator& communicator = found->second;
  if (communicator.hash == 0 && announcement.hash != 0) set_hash(found->first, announcement.hash);

  const bool size_is_a_share =
      announcement.operation == Operation::allgather || announcement.operation == Operation::reducescatter;
  const Bytes whole{announcement.size.count * (size_is_a_share ? std::max(communicator.ranks, 2) : 1)};
  const Hints& hints = announcement.hints;
  if (hints.role) communicator.hinted_role = hints.role;
  Tag tag = tag_for(communicator.hinted_role.value_or(infer_role(announcement.operation, whole)),
                    announcement.communicator);
  tag.operation = announcement.operation;
  tag.number = communicator.operations++;
  tag.hash = communicator.hash;
  // A communicator within one host seldom uses the network, and must not take another's place in the plan.
  if (communicator.hosts == 1) {
    if (needs_evidence_) follow({}, tag);
    return {origins_.own().add(tag), tag.role};
  }

  const CommunicatorId id = announcement.communicator;
  Watched watched{.call = {.communicator = id,
                           .operation = announcement.operation,
                           .size = announcement.size,
                           .peer = announcement.peer,
                           .is_marked = Hints::take_mark()},
                  .communicator = {id, communicator.hash, announcement.rank, communicator.ranks},
                  .role = tag.role,
                  .enqueued = now()};
  const Cursor::Advice advice = advice_for(watched);
  if (communicator.hinted_role && ordering_) tag.source = Source::hint;
  if (rule_ != nullptr) apply_rule(whole, tag);
  if (matcher_) apply_plan(announcement, communicator, tag);
  if (hints.deadline && takes_deadlines_) {
    take_the_order_as_given();  // Learned deadlines are not on the same scope.
    tag.deadline = Deadline::of(*hints.deadline);
    tag.source = Source::hint;
  }
  if (needs_evidence_) follow(advice, tag);
  tag.iteration = advice.iteration;
  throttle_.apply(tag, watched.enqueued);
  watched.source = tag.source;
  watched.mode = needs_evidence_ ? advice.mode : Mode::fair;
  watched.serial = origins_.own().add(tag);
  watcher_.watch(watched);
  return {watched.serial, tag.role};
}

void Tagger::begin_group() {
  static std::atomic<std::uint64_t> groups;
  group_number = ++groups;
}

/// An all-to-all's sends must keep one deadline, or they would go one peer at a time.
Cursor::Advice Tagger::advice_for(Watched& watched) {
  const Recording::Call& call = watched.call;
  const bool is_pairwise = call.operation == Operation::send || call.operation == Operation::receive;
  const std::uint64_t number = is_pairwise ? group_number : 0;
  watched.opens_group = number == 0 || number != group_.number || call.communicator != group_.communicator;
  if (watched.opens_group) group_ = {number, call.communicator};
  std::optional<Cursor::Advice>& advice = group_.advice.at(call.operation == Operation::receive ? 1 : 0);
  watched.joins_previous = advice.has_value();
  if (!advice) advice = watcher_.advise(watched.signature(), watched.role);
  return *advice;
}

void Tagger::follow(const Cursor::Advice& advice, Tag& tag) const {
  const bool is_ordered = advice.mode != Mode::fair;
  // Only a plan can know what a higher class would cost other jobs.
  if (!is_ordered || !matcher_) tag.traffic_class = traffic_classes_ - 1;
  if (!is_ordered) tag.source = Source::off;
  if (advice.mode != Mode::learned || is_order_given_) return;
  tag.deadline = Deadline::of(advice.iteration_end + advice.due);
  tag.source = Source::learned;
}

void Tagger::apply_rule(Bytes size, Tag& tag) const {
  const Rule::Subject subject{tag.operation == Operation::receive ? Operation::send : tag.operation, size,
                              tag.role};
  tag.deadline = Deadline::of(rule_->deadline_of(subject));
  tag.traffic_class = rule_->class_of(subject, traffic_classes_);
  tag.level = rule_->class_of(subject, Priority::kLevels);
}

void Tagger::apply_plan(const Announcement& announcement, Communicator& communicator, Tag& tag) {
  const auto kind = planned_kind(announcement.operation);
  if (!kind || announcement.peer == announcement.rank) return;
  const auto [step, ambiguity] =
      matcher_->match({announcement.communicator, communicator.ranks, announcement.rank, *kind,
                       announcement.peer, announcement.size});
  if (step != nullptr) {
    tag.position = static_cast<std::int32_t>(step->position);
    tag.deadline = Deadline::of(step->deadline);
    tag.source = Source::plan;
    tag.traffic_class = spread_over_classes(step->traffic_class, planned_classes_, traffic_classes_);
    if (plan_sets_levels_)
      tag.level = Priority::level_of(step->traffic_class, planned_classes_, Role::unknown);
    if (step->opens_cycle && turnstile_) tag.turn = Turnstile::turn_of(step->iterations);
  } else if (!ambiguity.empty()) {
    communicator.reported_unplanned = true;
    log_warning(
        fmt::format("communicator {} is ambiguous: it could be {} in the plan. Ordering it by its role.",
                    announcement.communicator, ambiguity));
  } else if (announcement.size > kLargestBlockingCollective &&
             !is_rooted(*kind) &&  // As when loading weights.
             !std::exchange(communicator.reported_unplanned, true)) {
    log_warning(
        fmt::format("communicator {} runs operations that fit nothing left in the plan, such as a {} of {}. "
                    "Ordering those by role.",
                    announcement.communicator, name_of(*kind), to_string(announcement.size)));
  }
}

Progress* Tagger::progress_of(EventHandle handle) const {
  const OperationRing* ring = origins_.ring_of(handle);
  return ring != nullptr ? ring->progress_of(handle.serial()) : nullptr;
}

EventHandle Tagger::proxy_operation(Context context, EventHandle parent, int process, bool is_send) {
  const EventHandle last_proxy_operation = latest.proxy_operation =
      parent.with(process == process_id() ? 0 : origins_.number_of(process, context.ticket), !is_send);
  Progress* progress = progress_of(last_proxy_operation);
  if (progress != nullptr) progress->on_part_begun();
  return last_proxy_operation.as_part(progress != nullptr);
}

EventHandle Tagger::kernel(EventHandle parent) {
  Progress* progress = progress_of(parent);
  if (progress == nullptr) return {};
  progress->on_ready();
  progress->on_part_begun();
  return parent.as_part(true);
}

void Tagger::end_part(EventHandle part) {
  if (Progress* progress = progress_of(part)) progress->on_part_ended();
}

EventHandle Tagger::proxy_step(EventHandle parent) {
  if (parent.receiving()) latest.receive = parent;
  return parent.as_part(false);
}

void Tagger::about_to_send(EventHandle step) { latest.send = step; }

void Tagger::net_event(EventHandle step, std::int64_t plugin_id, void* data) {
  if (plugin_id == kNetEventId) *static_cast<EventHandle*>(data) = step;
}

Tagger::Found Tagger::resolve(void* step, EventHandle announced, EventHandle last_proxy_operation) const {
  EventHandle handle;
  if (const auto callback = callback_.load(); callback != nullptr && step != nullptr && trust_net_events_) {
    void* event = nullptr;
    callback(&event, abi::kStartNetEvent, step, kNetEventId, &handle);
  }
  if (handle.serial() == 0) handle = announced;
  if (handle) return look_up(handle);
  if (!last_proxy_operation || trust_net_events_) return {untagged_};

  // NCCL 2.27.3 reports only the first proxy operation of a batch. Only sends and receives are
  // batched, and a proxy thread serves one communicator, so that much is still known.
  const Tag first = look_up(last_proxy_operation).tag;
  Tag batched = needs_evidence_ ? first : tag_for(Role::blocking, first.communicator);
  batched.position = -1;
  batched.operation = Operation::send;
  return {batched};
}

Tagger::Found Tagger::look_up(EventHandle handle) const {
  Found found;
  Tag& tag = found.tag;
  const OperationRing* ring = origins_.ring_of(handle);
  // Other processes can write in a ring, and these fields become indexes.
  if (ring == nullptr || !ring->find(handle.serial(), tag) || tag.operation > Operation::reduce ||
      tag.role > Role::bulk || tag.source > Source::off || tag.level >= Priority::kLevels ||
      tag.traffic_class >= traffic_classes_) {
    tag =
        tag_of_a_stranger(handle.role(), handle.origin() != 0 ? kForeignCommunicator : kUnknownCommunicator);
    return found;
  }
  found.progress = ring->progress_of(handle.serial());
  // It may have been enqueued iterations before the veto.
  if (needs_evidence_ && watcher_.votes().bars_all_orders()) tag.source = Source::off;
  if (handle.origin() != 0) tag.communicator = own_id_for(tag, handle.origin());
  return found;
}

Tagger::Found Tagger::find_send(void* step) {
  if (!profiler_status_known_ && !profiler_status_known_.exchange(true) && ordering_) {
    log_warning(
        "sends cannot be tagged, so they are carried in the order they come. NCCL did not load Echelon's "
        "profiler half: it needs NCCL 2.23 or later, and NCCL_PROFILER_PLUGIN must not be none.");
  }
  LatestEvents& events = latest;
  return resolve(step, std::exchange(events.send, {}), events.proxy_operation);
}

Tagger::Found Tagger::find_receive(void* step) {
  LatestEvents& events = latest;
  return resolve(step, std::exchange(events.receive, {}), events.proxy_operation);
}

}  // namespace echelon::plugin
