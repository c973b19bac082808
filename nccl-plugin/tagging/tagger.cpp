#include "nccl-plugin/tagging/tagger.h"

#include <fmt/core.h>
#include <unistd.h>

#include <utility>

#include "nccl-plugin/base/log.h"
#include "scheduler/base/input_error.h"
#include "scheduler/base/text.h"
#include "scheduler/plan/plan_file.h"

namespace echelon::plugin {
namespace {

/// Tells our net events from those of NCCL's own transports, which use the upper half for a type.
constexpr std::int64_t kNetEventId = 0x4543'0001;

// NCCL reports a step on the thread that then sends or receives it.
thread_local EventHandle next_send;
thread_local EventHandle next_receive;
thread_local EventHandle last_proxy_operation;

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
      traffic_classes_(settings.traffic_classes()),
      order_source_(ordering_ ? "no plan, so order by inferred roles" : "ordering off") {
  if (settings.policy != Policy::echelon || settings.plan.empty()) return;
  try {
    load_plan_for(settings);
  } catch (const InputError& error) {
    log_warning(fmt::format("{}. Ordering by roles instead of the plan.", error.what()));
  }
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
  order_source_ = fmt::format("plan {} (job {}, rank {})", printable(settings.plan), quote(job.name), *rank);
  if (job.period <= Seconds{0}) return;
  turnstile_.emplace(Cycle{job.period, job.phase});
  order_source_ += ", taking turns every " + to_string(job.period);
}

CommunicatorId Tagger::open_communicator(int hosts, int ranks, bool trust_net_events) {
  const std::lock_guard lock(mutex_);
  trust_net_events_ = trust_net_events;
  profiler_status_known_ = true;
  communicators_[++last_communicator_] = {hosts, ranks};
  return last_communicator_;
}

void Tagger::close_communicator(CommunicatorId communicator) {
  const std::lock_guard lock(mutex_);
  communicators_.erase(communicator);
  if (matcher_) matcher_->forget(communicator);
}

Tag Tagger::tag_for(Role role, CommunicatorId communicator) const {
  // With ordering off all sends are alike, so no NIC is ever contested.
  const Role treated_as = ordering_ ? role : Role::bulk;
  return {.communicator = communicator,
          .urgency = Urgency::of(treated_as),
          .role = role,
          .traffic_class = static_cast<std::uint8_t>(traffic_class_of(treated_as, traffic_classes_))};
}

EventHandle Tagger::announce(const Announcement& announcement) {
  const std::lock_guard lock(mutex_);
  const auto found = communicators_.find(announcement.communicator);
  if (found == communicators_.end()) return EventHandle::unknown();
  Communicator& communicator = found->second;

  const bool size_is_a_share =
      announcement.operation == Operation::allgather || announcement.operation == Operation::reducescatter;
  const Bytes whole{announcement.size.count * (size_is_a_share ? std::max(communicator.ranks, 2) : 1)};
  Tag tag = tag_for(infer_role(announcement.operation, whole), announcement.communicator);
  tag.operation = announcement.operation;
  tag.number = communicator.operations++;
  // A communicator within one host never uses the network, and must not take another's place in the plan.
  if (matcher_ && communicator.hosts != 1) apply_plan(announcement, communicator, tag);
  return {ring_.add(tag), tag.role};
}

void Tagger::apply_plan(const Announcement& announcement, Communicator& communicator, Tag& tag) {
  const auto kind = planned_kind(announcement.operation);
  if (!kind || announcement.peer == announcement.rank) return;
  const auto [step, ambiguity] =
      matcher_->match({announcement.communicator, communicator.ranks, announcement.rank, *kind,
                       announcement.peer, announcement.size});
  if (step != nullptr) {
    tag.position = static_cast<std::int32_t>(step->position);
    tag.urgency = Urgency::of(step->deadline);
    tag.traffic_class = spread_over_classes(step->traffic_class, planned_classes_, traffic_classes_);
    if (step->opens_cycle && turnstile_) tag.turn = Turnstile::turn_of(step->laps);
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

EventHandle Tagger::proxy_operation(EventHandle parent, int process, bool is_send) {
  return last_proxy_operation = parent.with(process != getpid(), !is_send);
}

EventHandle Tagger::proxy_step(EventHandle parent) {
  if (parent.receiving()) next_receive = parent;
  return parent;
}

void Tagger::about_to_send(EventHandle step) { next_send = step; }

void Tagger::net_event(EventHandle step, std::int64_t plugin_id, void* data) {
  if (plugin_id == kNetEventId) *static_cast<EventHandle*>(data) = step;
}

Tag Tagger::resolve(void* step, EventHandle announced) const {
  EventHandle handle;
  if (const auto callback = callback_.load(); callback != nullptr && step != nullptr && trust_net_events_) {
    void* event = nullptr;
    callback(&event, abi::kStartNetEvent, step, kNetEventId, &handle);
  }
  if (handle.serial() == 0) handle = announced;
  if (handle) return look_up(handle);
  if (!last_proxy_operation || trust_net_events_) return tag_for(Role::unknown, kUnknownCommunicator);

  // NCCL 2.27.3 reports only the first proxy operation of a batch. Only sends and receives are
  // batched, and a proxy thread serves one communicator, so that much is still known.
  Tag batched = tag_for(Role::blocking, look_up(last_proxy_operation).communicator);
  batched.operation = Operation::send;
  return batched;
}

Tag Tagger::look_up(EventHandle handle) const {
  if (handle.foreign()) return tag_for(handle.role(), kForeignCommunicator);
  return ring_.find(handle.serial()).value_or(tag_for(handle.role(), kUnknownCommunicator));
}

Tag Tagger::tag_of_send(void* step) {
  if (!profiler_status_known_ && !profiler_status_known_.exchange(true) && ordering_) {
    log_warning(
        "sends cannot be tagged, so they are carried in the order they come. NCCL did not load Echelon's "
        "profiler "
        "half: it needs NCCL 2.23 or later, no NCCL_PROFILER_PLUGIN and no libnccl-profiler.so on the "
        "library path.");
  }
  return resolve(step, std::exchange(next_send, {}));
}

Tag Tagger::tag_of_receive(void* step) { return resolve(step, std::exchange(next_receive, {})); }

}  // namespace echelon::plugin
