#include "workload/trace/kineto_calls.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "workload/job/task.h"
#include "workload/trace/alltoall_splits.h"
#include "workload/trace/element_size.h"

namespace echelon {
namespace {

int rank_in(std::string_view text) {
  return static_cast<int>(std::clamp<std::int64_t>(parse_integer(trim(text)).value_or(-1), -1, kMostRanks));
}

/// From a printed list. One that is cut short with dots is continued at its stride.
std::vector<int> ranks_in(const KinetoComm& comm) {
  std::vector<int> ranks;
  if (comm.ranks.size() > 2) {
    for (const std::string& item : split(comm.ranks.substr(1, comm.ranks.size() - 2), ','))
      ranks.push_back(rank_in(item));
  }
  const auto dots = std::find(ranks.begin(), ranks.end(), -1);
  if (!ranks.empty() && dots == ranks.end()) return ranks;
  const bool shows_stride = dots - ranks.begin() >= 2;
  const int first = shows_stride ? ranks[0] : comm.first_rank;
  const std::int64_t stride = shows_stride ? ranks[1] - ranks[0] : comm.rank_stride;
  ranks.clear();
  if (first < 0 || stride <= 0 || first + stride * (comm.group_size - 1) >= kMostRanks) return ranks;
  for (int place = 0; place < comm.group_size; ++place)
    ranks.push_back(static_cast<int>(first + place * stride));
  return ranks;
}

}  // namespace

bool is_comm_kernel(const KinetoEvent& work) {
  const std::string_view name = work.name.substr(work.name.starts_with("void ") ? 5 : 0);
  return work.is_kernel &&
         (name.starts_with("nccl") || name.starts_with("rccl") || name.starts_with("mscclKernel"));
}

KinetoCalls::KinetoCalls(const KinetoFile& trace, RankProgram& program, Notes& notes)
    : trace_(trace), program_(program), notes_(notes) {
  std::vector<KinetoEvent> events = trace.host_comms;
  std::stable_sort(events.begin(), events.end(), [](const KinetoEvent& a, const KinetoEvent& b) {
    return std::tie(a.start, b.end) < std::tie(b.start, a.end);
  });
  for (const KinetoEvent& event : events) {
    std::vector<Span>& spans = threads_[event.lane].spans;
    // An annotation may last until its collective ends, so only an operator holds others.
    if (spans.empty() || !spans.back().is_operator || event.start >= spans.back().end)
      spans.push_back({event.start, event.end, !event.name.starts_with("nccl:")});
    absorb(spans.back(), event);
  }
}

/// The outermost name gives the kind: a barrier is an all-reduce inside.
void KinetoCalls::absorb(Span& span, const KinetoEvent& event) const {
  KinetoComm& known = span.comm;
  const KinetoComm comm = event.comm == KinetoEvent::kNoComm ? KinetoComm{} : trace_.comms[event.comm];
  if (span.kind == CallKind::unknown) span.kind = call_kind_in(comm.collective);
  if (span.kind == CallKind::unknown) span.kind = call_kind_in(event.name);
  if (!known.elements && comm.elements)
    std::tie(known.elements, known.type) = std::tie(comm.elements, comm.type);
  if (!known.output_elements) known.output_elements = comm.output_elements;
  if (known.input_splits.empty()) known.input_splits = comm.input_splits;
  if (known.output_splits.empty()) known.output_splits = comm.output_splits;
  if (!known.input_bytes) known.input_bytes = comm.input_bytes;
  if (known.group.empty()) known.group = comm.group;
  if (known.ranks.empty()) known.ranks = comm.ranks;
  known.group_size = std::max(known.group_size, comm.group_size);
  known.first_rank = std::max(known.first_rank, comm.first_rank);
  known.rank_stride = std::max(known.rank_stride, comm.rank_stride);
  known.peer = std::max(known.peer, comm.peer);
  const std::size_t arrow = std::min(event.name.find("->"), event.name.find("<-"));
  const std::size_t blank = event.name.find(' ');
  if (!event.name.starts_with("nccl:") || arrow == std::string_view::npos || blank > arrow) return;
  span.own_place = rank_in(event.name.substr(blank, arrow - blank));
  span.peer_place = rank_in(event.name.substr(arrow + 2));
}

std::vector<Call> KinetoCalls::calls_of(const KinetoEvent& kernel, const KinetoEvent* launch) {
  std::span<Span> fresh;
  if (const auto found = launch != nullptr ? threads_.find(launch->lane) : threads_.end();
      found != threads_.end()) {
    auto& [spans, next] = found->second;
    const std::size_t first = next;
    while (next < spans.size() && spans[next].start <= launch->start) ++next;
    if (first == next && next > 0 && spans[next - 1].is_operator && launch->start < spans[next - 1].end)
      return {};
    fresh = std::span(spans).subspan(first, next - first);
    if (!fresh.empty() && launch->start <= fresh.back().end) fresh.back().launched = true;
  }

  // A batch's sends and receives are announced one by one, and then launched together.
  const auto latest = std::find_if(fresh.rbegin(), fresh.rend(),
                                   [](const Span& span) { return span.kind != CallKind::unknown; });
  std::vector<Call> calls;
  if (latest != fresh.rend() && is_pairwise(latest->kind) && !latest->launched &&
      call_kind_in(kernel.name) == CallKind::unknown) {
    for (Span& span : fresh) {
      if (!is_pairwise(span.kind)) continue;
      span.launched = true;
      calls.push_back(call_of(span, kernel));
    }
    return calls;
  }
  Span span = !fresh.empty() && fresh.back().launched ? fresh.back() : Span{};
  absorb(span, kernel);
  return {call_of(span, kernel)};
}

Call KinetoCalls::call_of(const Span& span, const KinetoEvent& kernel) {
  const KinetoComm& comm = span.comm;
  Call call{.kind = span.kind, .group = group_of(comm, kernel, is_pairwise(span.kind)), .peer = comm.peer};
  const auto unit = element_size(comm.type);
  if (const auto bytes = comm.elements && unit ? *comm.elements * *unit : comm.input_bytes)
    call.size = static_cast<std::uint64_t>(std::clamp(*bytes, 0.0, 1e18));
  if (call.kind == CallKind::alltoall) {
    Splits splits{SplitList::from(comm.input_splits), SplitList::from(comm.output_splits)};
    if (comm.output_elements && unit)
      splits.received_bytes = std::clamp(*comm.output_elements * *unit, 0.0, 1e18);
    call.splits = std::make_shared<const Splits>(std::move(splits));
  }
  const std::vector<int>& ranks = program_.groups[call.group].ranks;
  const auto global = [&](int place) {
    return ranks.empty() ? place : place >= 0 && place < std::ssize(ranks) ? ranks[place] : -1;
  };
  if (call.peer < 0 && global(span.own_place) == program_.rank) call.peer = global(span.peer_place);
  return call;
}

std::uint32_t KinetoCalls::group_of(const KinetoComm& comm, const KinetoEvent& kernel, bool pairwise) {
  const bool described = !comm.group.empty() || comm.ranks.size() > 2;
  std::string name(comm.group.empty() ? comm.ranks : comm.group);
  if (!described && pairwise) name = "pairs";
  const bool is_a_part = comm.group_size > 0 && comm.group_size != trace_.world_size;
  if (!described && !pairwise) {
    name = fmt::format("stream{}",
                       unnamed_streams_.try_emplace(kernel.lane, unnamed_streams_.size()).first->second);
    if (is_a_part) name += fmt::format("of{}", comm.group_size);
    if (!is_a_part)
      notes_.say("Where a profile names no group, each NCCL stream is taken as a group of every rank.");
  }
  const auto [entry, is_new] = groups_.try_emplace(name, program_.groups.size());
  if (is_new) {
    const auto configured = trace_.groups.find(comm.group);
    Group group{name, !described                          ? std::vector<int>{}
                      : configured != trace_.groups.end() ? configured->second
                                                          : ranks_in(comm)};
    group.unlisted =
        group.ranks.empty() && (described ? comm.group_size != trace_.world_size : is_a_part && !pairwise);
    group.size = comm.group_size;
    program_.groups.push_back(std::move(group));
  }
  return entry->second;
}

bool KinetoCalls::is_in_a_launch(const KinetoEvent& call) const {
  const auto thread = threads_.find(call.lane);
  if (thread == threads_.end()) return false;
  const std::vector<Span>& spans = thread->second.spans;
  const auto after = std::partition_point(spans.begin(), spans.end(),
                                          [&](const Span& span) { return span.start <= call.start; });
  return after != spans.begin() && after[-1].launched && call.start < after[-1].end;
}

}  // namespace echelon
