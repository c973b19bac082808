#include "nccl-plugin/attribution/tagger.h"

#include <fmt/core.h>
#include <unistd.h>

#include <utility>

#include "nccl-plugin/base/log.h"
#include "nccl-plugin/base/process.h"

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

}  // namespace

Tagger::Tagger(const Settings& settings)
    : traffic_classes_(settings.traffic_classes()),
      records_(!settings.record.empty()),
      prioritizer_(settings, plan_),
      watcher_(settings, origins_.own(), plan_) {
  if (prioritizer_.is_order_given()) watcher_.take_the_order_as_given();
}

std::string Tagger::job() {
  const std::lock_guard lock(mutex_);
  return job_;
}

Tagger::Context Tagger::open_communicator(int hosts, int ranks, std::uint64_t hash, bool trust_net_events,
                                          bool times_kernels) {
  const std::lock_guard lock(mutex_);
  trust_net_events_ = trust_net_events;
  times_kernels_ = times_kernels;
  profiler_status_known_ = true;
  if (communicators_.empty()) ticket_ = origins_.own().memory().publish();
  communicators_[++last_communicator_] = {hosts, ranks};
  set_hash(last_communicator_, hash);
  // A job's first communicator usually has all its ranks.
  if (job_.empty() && hash != 0) job_ = fmt::format("communicator {:x}", hash);
  watcher_.open_communicator(prioritizer_.needs_evidence() ? job_ : "");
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
    plan_.forget(communicator);
  }
  watcher_.close_communicator(communicator);
  const std::lock_guard lock(mutex_);
  if (!communicators_.empty()) return;
  origins_.own().memory().clear();
  origins_.forget_others();
}

/// For a send whose operation is not known, which no trial can have covered.
Tag Tagger::tag_of_a_stranger(Role role, CommunicatorId communicator) const {
  Tag tag{.communicator = communicator, .role = role};
  prioritizer_.prioritize_by_role(tag);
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
  Tag tag{.communicator = announcement.communicator,
          .number = communicator.operations++,
          .operation = announcement.operation,
          .role = communicator.hinted_role.value_or(infer_role(announcement.operation, whole)),
          .hash = communicator.hash};
  // A communicator within one host seldom uses the network, and must not take another's place in the plan.
  const bool is_local = communicator.hosts == 1;
  if (is_local) prioritizer_.prioritize_by_role(tag);
  if (is_local && !records_) return {origins_.own().add(tag), tag.role};

  const CommunicatorId id = announcement.communicator;
  Watched watched{
      .call = {.communicator = id,
               .operation = announcement.operation,
               .size = announcement.size,
               .peer = announcement.peer,
               .is_marked = !is_local && Hints::take_mark(),
               .is_local = is_local},
      .communicator = {id, communicator.hash, announcement.rank, communicator.ranks},
      .role = tag.role,
      .has_a_timed_kernel = times_kernels_ && whole.count > 0 && announcement.peer != announcement.rank,
      .enqueued = now()};
  if (!is_local)
    prioritize({tag.operation, whole, tag.role, communicator.hinted_role.has_value()}, hints, watched, tag);
  watched.serial = origins_.own().add(tag);
  watcher_.watch(watched);
  return {watched.serial, tag.role};
}

void Tagger::prioritize(OperationFacts facts, const Hints& hints, Watched& watched, Tag& tag) {
  const Cursor::Advice advice = advice_for(watched);

  const bool was_given = prioritizer_.is_order_given();
  prioritizer_.prioritize(facts, hints, advice, watched, tag);
  if (prioritizer_.is_order_given() && !was_given) watcher_.take_the_order_as_given();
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
  Tag batched = first;
  if (!prioritizer_.needs_evidence()) {
    batched = {.communicator = first.communicator, .role = Role::blocking};
    prioritizer_.prioritize_by_role(batched);
  }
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
  if (tag.is_on_trial && watcher_.votes().bars_all_orders()) tag.source = Source::off;
  if (handle.origin() != 0) tag.communicator = own_id_for(tag, handle.origin());
  return found;
}

Tagger::Found Tagger::find_send(void* step) {
  if (!profiler_status_known_ && !profiler_status_known_.exchange(true) && prioritizer_.is_ordering()) {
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
