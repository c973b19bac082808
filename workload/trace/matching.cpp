#include "workload/trace/matching.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/input_error.h"
#include "base/text.h"
#include "workload/job/job_graph.h"
#include "workload/trace/alignment.h"
#include "workload/trace/alltoall_splits.h"
#include "workload/trace/rank_groups.h"

namespace echelon {
namespace {

constexpr std::size_t kMostUnevenPairs = 16'000'000;

struct Part {
  int rank;
  std::uint32_t call;
};

/// Each side's calls on one channel, in order.
using Queues = std::vector<std::vector<Part>>;

class Matcher {
 public:
  Matcher(std::span<const RankProgram> programs, int ranks) : groups_(programs, ranks) {
    std::size_t source = 0;
    std::size_t nodes = 0;
    for (int rank = 0; rank < ranks; ++rank) {
      while (source + 1 < programs.size() && programs[source + 1].rank <= rank) ++source;
      matching_.programs.push_back(&programs[source]);
      if ((nodes += programs[source].nodes.size()) > 2 * JobGraph::kMostTasks) {
        throw InputError({programs[source].file},
                         fmt::format("with {}, the job is above the limit of {} tasks; record fewer steps",
                                     counted(ranks, "rank"), JobGraph::kMostTasks));
      }
    }
    for (int rank = 0; rank < ranks; ++rank) enqueue(rank);
    for (auto& [key, communicator] : communicators_) {
      align(communicator.queues);
      match_collectives(key.first, communicator);
    }
    for (const auto& [key, queues] : pairs_) match_sends(std::get<0>(key), std::get<1>(key), queues);
  }

  /// The first call that found no match, as an error.
  const std::optional<InputError>& stray_collective() const { return stray_collective_; }
  const std::optional<InputError>& stray_send() const { return stray_send_; }
  bool has_sends() const { return !pairs_.empty(); }
  const Notes& notes() const { return notes_; }
  Matching take() { return std::move(matching_); }

 private:
  struct Communicator {
    std::string name;
    Queues queues;  // By member.
  };

  const Call& call_of(Part part) const { return matching_.programs[part.rank]->calls[part.call]; }

  /// Names differ between ranks that repeat others, so a communicator is known by its members and by its
  /// place among the groups that have those members.
  void enqueue(int rank) {
    const RankProgram& program = *matching_.programs[rank];
    std::vector<std::uint32_t> members;
    members.reserve(program.groups.size());
    for (const Group& group : program.groups) members.push_back(groups_.members_for(rank, program, group));
    std::vector<std::vector<Part>> queues(program.groups.size());
    for (std::uint32_t index = 0; index < program.calls.size(); ++index) {
      const Call& call = program.calls[index];
      if (is_pairwise(call.kind)) {
        enqueue_pairwise({rank, index}, groups_[members[call.group]]);
      } else if (call.kind != CallKind::unknown) {
        queues[call.group].push_back({rank, index});
      }
    }
    matching_.meeting_of.emplace_back(program.calls.size(), Matching::kUnmatched);

    std::vector<std::size_t> by_name(queues.size());
    std::iota(by_name.begin(), by_name.end(), 0);
    std::sort(by_name.begin(), by_name.end(), [&](std::size_t a, std::size_t b) {
      const auto key = [&](std::size_t at) {
        return std::pair(program.groups[at].name.size(), program.groups[at].name);
      };
      return key(a) < key(b);
    });
    std::map<std::uint32_t, int> places;
    for (const std::size_t group : by_name) {
      if (queues[group].empty()) continue;
      const std::vector<int>& ranks = groups_[members[group]];
      Communicator& communicator = communicators_[{members[group], places[members[group]]++}];
      if (communicator.queues.empty()) communicator = {program.groups[group].name, Queues(ranks.size())};
      communicator.queues[std::lower_bound(ranks.begin(), ranks.end(), rank) - ranks.begin()] =
          std::move(queues[group]);
    }
  }

  void enqueue_pairwise(Part part, const std::vector<int>& group) {
    const Call& call = call_of(part);
    const RankProgram& program = *matching_.programs[part.rank];
    if (call.peer < 0 && group.size() != 2) {
      if (program.recorded) return;
      throw InputError({program.file}, "has a " + name_of(call.kind) + " that does not name its peer");
    }
    const int peer = call.peer < 0 ? group[0] + group[1] - part.rank : call.peer + part.rank - program.rank;
    const bool sends = call.kind == CallKind::send;
    Queues& queues = pairs_[{sends ? part.rank : peer, sends ? peer : part.rank, call.tag}];
    queues.resize(2);
    queues[sends ? 0 : 1].push_back(part);
  }

  void meet(const Queues& queues, std::size_t at, std::uint32_t channel, std::uint32_t position) {
    Meeting meeting{call_of(queues[0][at]).kind, channel, position, {}, call_of(queues[0][at]).recorded};
    std::optional<Part> largest;
    std::optional<Part> smallest;
    for (const std::vector<Part>& queue : queues) {
      const Call& call = call_of(queue[at]);
      matching_.meeting_of[queue[at].rank][queue[at].call] = matching_.meetings.size();
      meeting.shortest = std::min(meeting.shortest, call.recorded);
      if (!call.size) continue;
      if (!largest || bytes_of(queue[at]) > bytes_of(*largest)) largest = queue[at];
      if (!smallest || bytes_of(queue[at]) < bytes_of(*smallest)) smallest = queue[at];
    }
    if (largest) {
      const bool is_a_share = (meeting.kind == CallKind::allgather || meeting.kind == CallKind::gather) &&
                              !matching_.programs[largest->rank]->gives_whole_buffers;
      meeting.size = bytes_of(*largest) * static_cast<double>(is_a_share ? queues.size() : 1);
      const bool sizes_differ = bytes_of(*smallest) < bytes_of(*largest);
      if (meeting.kind == CallKind::alltoall) {
        split_alltoall(queues, at, sizes_differ, meeting);
      } else if (sizes_differ) {
        note_sizes(*largest, *smallest, meeting);
      }
    }
    matching_.meetings.push_back(meeting);
  }

  double bytes_of(Part part) const {
    return static_cast<double>(*call_of(part).size) * matching_.programs[part.rank]->bytes_per_unit;
  }

  void note_sizes(Part largest, Part smallest, const Meeting& meeting) {
    constexpr int kMostNamed = 3;
    notes_.count("Operations whose ranks differ in size, replayed at the largest");
    if (++differing_ > kMostNamed) return;
    const auto text_of = [&](Part part) {
      const Call& call = call_of(part);
      return fmt::format("rank {}'s {} {}has {:.0f} bytes", part.rank, name_of(call.kind),
                         call.label.empty() ? "" : call.label + " ", bytes_of(part));
    };
    notes_.say(fmt::format("In operation {} of {}, {}, and {}.", meeting.position + 1,
                           quote(matching_.channels[meeting.channel].name), text_of(largest),
                           text_of(smallest)));
  }

  /// Lists of splits follow the group's order, which need not ascend as a communicator's members do.
  std::vector<AlltoallMember> members_of(const Queues& queues, std::size_t at) const {
    const Part first = queues[0][at];
    const std::vector<int>& listed = matching_.programs[first.rank]->groups[call_of(first).group].ranks;
    std::vector<std::size_t> places(queues.size());
    std::iota(places.begin(), places.end(), 0);
    if (listed.size() == places.size())
      std::ranges::sort(places, {}, [&](std::size_t place) { return listed[place]; });
    std::vector<AlltoallMember> members;
    members.reserve(queues.size());
    for (const std::vector<Part>& queue : queues) {
      const Part part = queue[at];
      members.push_back({call_of(part).size ? std::optional(bytes_of(part)) : std::nullopt,
                         call_of(part).splits.get(), places[members.size()],
                         matching_.programs[part.rank]->rank == part.rank});
    }
    return members;
  }

  void split_alltoall(const Queues& queues, std::size_t at, bool sizes_differ, Meeting& meeting) {
    const auto may_be_uneven = [&](const std::vector<Part>& queue) {
      const Splits* splits = call_of(queue[at]).splits.get();
      return splits != nullptr && splits->may_be_uneven(*meeting.size);
    };
    if (sizes_differ || std::ranges::any_of(queues, may_be_uneven)) {
      if ((uneven_pairs_ += queues.size() * queues.size()) > kMostUnevenPairs) {
        throw InputError(
            {matching_.programs[queues[0][at].rank]->file},
            fmt::format("the uneven all-to-alls are above the limit of {} pairs of ranks in all; "
                        "record fewer steps",
                        kMostUnevenPairs));
      }
      AlltoallTraffic traffic = alltoall_traffic(members_of(queues, at));
      meeting.size = traffic.mean_bytes;
      if (!traffic.shares.empty()) {
        meeting.splits = std::make_shared<const std::vector<float>>(std::move(traffic.shares));
        return notes_.count(
            traffic.is_estimated
                ? "Uneven all-to-alls with splits that were not recorded, fitted to the ranks' sizes"
                : "Uneven all-to-alls, replayed by their recorded splits");
      }
    }
    notes_.say("An all-to-all is split evenly among its ranks, unless the trace shows otherwise.");
  }

  void align(Queues& queues) {
    std::vector<RecordedCalls> ranks;
    for (const std::vector<Part>& queue : queues) {
      if (queue.empty()) return;
      const RankProgram& program = *matching_.programs[queue[0].rank];
      if (!program.origin || program.rank != queue[0].rank) return;
      ranks.push_back({{}, *program.origin});
      for (const Part part : queue) ranks.back().calls.push_back(&call_of(part));
    }
    const std::vector<std::size_t> early = calls_before_the_others(ranks);
    for (std::size_t member = 0; member < queues.size(); ++member) {
      queues[member].erase(queues[member].begin(), queues[member].begin() + early[member]);
      notes_.count("Collectives from before another rank's profile began", early[member]);
    }
  }

  std::string describe(const std::vector<Part>& queue, std::size_t at) const {
    if (at >= queue.size()) return "missing";
    const Call& call = call_of(queue[at]);
    return name_of(call.kind) + (call.size ? fmt::format(" of {} bytes", *call.size) : "");
  }

  void match_collectives(std::uint32_t members, const Communicator& communicator) {
    const auto& [name, queues] = communicator;
    const std::vector<int>& ranks = groups_[members];
    const auto channel = static_cast<std::uint32_t>(matching_.channels.size());
    matching_.channels.push_back({name.empty() ? "all" : name, ranks});
    for (std::size_t at = 0;; ++at) {
      const auto odd = std::find_if(queues.begin(), queues.end(), [&, &first = queues[0]](const auto& queue) {
        return at < queue.size() && at < first.size() ? !agree(call_of(first[at]), call_of(queue[at]))
                                                      : queue.size() != first.size();
      });
      if (odd == queues.end() && at == queues[0].size()) return;
      if (odd == queues.end()) {
        meet(queues, at, channel, at);
        continue;
      }
      const int rank = ranks[odd - queues.begin()];
      if (stray_collective_) return;
      stray_collective_.emplace(
          SourceLine{matching_.programs[rank]->file},
          fmt::format(
              "collective {} of group {} is {} on rank {} but {} on rank {}; check that the files are "
              "of one run, and that any group file is theirs",
              at + 1, quote(matching_.channels[channel].name), describe(*odd, at), rank,
              describe(queues[0], at), ranks[0]));
      return;
    }
  }

  void match_sends(int from, int to, const Queues& queues) {
    const std::size_t matched = std::min(queues[0].size(), queues[1].size());
    if (queues[0].size() != queues[1].size() && !stray_send_) {
      const Part stray = queues[queues[0].size() > matched ? 0 : 1][matched];
      stray_send_.emplace(
          SourceLine{matching_.programs[stray.rank]->file},
          fmt::format("rank {} has {} to rank {} with tag {}, which has {} for them; a replay needs "
                      "a rank of every pipeline stage",
                      from, counted(queues[0].size(), "send"), to, call_of(stray).tag,
                      counted(queues[1].size(), "receive")));
    }
    if (matched == 0) return;
    // The pairs are in order, so the tags of one pair follow each other.
    const std::string name = fmt::format("{}->{}", from, to);
    const bool is_new = matching_.channels.empty() || matching_.channels.back().name != name;
    if (is_new) matching_.channels.push_back({name, {from, to}});
    std::uint32_t position = is_new ? 0 : matching_.meetings.back().position + 1;
    for (std::size_t at = 0; at < matched; ++at) meet(queues, at, matching_.channels.size() - 1, position++);
  }

  RankGroups groups_;
  Matching matching_;
  std::map<std::pair<std::uint32_t, int>, Communicator> communicators_;
  std::map<std::tuple<int, int, std::int64_t>, Queues> pairs_;
  std::optional<InputError> stray_collective_;
  std::optional<InputError> stray_send_;
  Notes notes_;
  int differing_ = 0;
  std::size_t uneven_pairs_ = 0;
};

}  // namespace

Matching match_calls(std::span<const RankProgram> programs, int ranks, Notes& notes) {
  Matcher matcher(programs, ranks);
  const bool partial = std::ssize(programs) < ranks;
  const bool recorded = std::all_of(programs.begin(), programs.end(),
                                    [](const RankProgram& program) { return program.recorded; });
  if (matcher.stray_collective() && partial && recorded && programs.size() > 1 && !matcher.has_sends()) {
    notes.say(fmt::format("The {} recorded ranks do not show the same collectives, so only rank {} is used.",
                          programs.size(), programs[0].rank));
    return match_calls(programs.first(1), ranks, notes);
  }
  for (const auto& stray : {matcher.stray_send(), matcher.stray_collective()}) {
    if (stray && (partial || !recorded)) throw InputError(*stray);
    if (stray) notes.say(fmt::format("The ranks disagree. {}.", stray->what()));
  }
  if (partial) {
    notes.say(
        programs.size() == 1
            ? fmt::format("All {} ranks repeat rank {}, so none of them is a straggler.", ranks,
                          programs[0].rank)
            : fmt::format("Each of the {} that were not recorded repeats the nearest recorded one below it.",
                          counted(ranks - programs.size(), "rank")));
  }
  notes.add(matcher.notes());
  return matcher.take();
}

}  // namespace echelon
