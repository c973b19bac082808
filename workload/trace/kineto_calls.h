#pragma once

#include "workload/trace/kineto_file.h"
#include "workload/trace/notes.h"
#include "workload/trace/rank_program.h"

namespace echelon {

bool is_comm_kernel(const KinetoEvent& work);

/// Finds out what each communication kernel did, from its own arguments and from the host's operators and
/// annotations around its launch.
class KinetoCalls {
 public:
  /// Adds groups to `program`, which must have its rank.
  KinetoCalls(const KinetoFile& trace, RankProgram& program, Notes& notes);

  /// Call in the order of launch; `launch` may be null. There are several calls for a batch of sends and
  /// receives, and none for a kernel that goes on with the previous one's.
  std::vector<Call> calls_of(const KinetoEvent& kernel, const KinetoEvent* launch);
  /// Afterwards: whether a call to CUDA was a part of launching a communication.
  bool is_in_a_launch(const KinetoEvent& call) const;

 private:
  /// An operator, with the operators and annotations inside it.
  struct Span {
    double start;
    double end;
    bool is_operator;
    CallKind kind = CallKind::unknown;
    KinetoComm comm;
    int own_place = -1;  // These two are within the group, from a name like "nccl:send 0->1".
    int peer_place = -1;
    bool launched = false;
  };

  struct Thread {
    std::vector<Span> spans;
    std::size_t next = 0;  // The first that began after the latest launch.
  };

  void absorb(Span& span, const KinetoEvent& event) const;
  Call call_of(const Span& span, const KinetoEvent& kernel);
  std::uint32_t group_of(const KinetoComm& comm, const KinetoEvent& kernel, bool pairwise);

  const KinetoFile& trace_;
  RankProgram& program_;
  Notes& notes_;
  std::map<std::int64_t, Thread> threads_;
  std::map<std::string, std::uint32_t> groups_;
  std::map<std::int64_t, std::size_t> unnamed_streams_;
};

}  // namespace echelon
