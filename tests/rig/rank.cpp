#include "tests/rig/rank.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>

#include <cstdlib>
#include <numeric>

#include "nccl-plugin/driver/launcher.h"

namespace echelon::rig {
namespace {

void become_host(const Options& options, int process, int host) {
  if (options.namespaces) {
    const std::string path = fmt::format("/run/netns/h{}", host);
    if (setns(open(path.c_str(), O_RDONLY | O_CLOEXEC), CLONE_NEWNET) != 0)
      throw std::runtime_error("cannot enter " + path);
  }
  setenv("NCCL_HOSTID", fmt::format("standin-{}", process).c_str(), 1);
  for (std::string assignment : options.host_variables) {
    if (const std::size_t place = assignment.find("{}"); place != std::string::npos) {
      assignment.replace(place, 2, std::to_string(host));
    }
    const std::size_t equals = assignment.find('=');
    setenv(assignment.substr(0, equals).c_str(), assignment.substr(equals + 1).c_str(), 1);
  }
  setenv("RANK", std::to_string(process).c_str(), 1);
  // What the stand-in GPU needs. NCCL 2.28's IB transport crashes on Soft-RoCE unless GIN is off.
  for (const auto& [name, value] : {std::pair{"NCCL_ALGO", "Ring"},
                                    {"NCCL_PROTO", "^LL128"},
                                    {"NCCL_RAS_ENABLE", "0"},
                                    {"NCCL_GIN_TYPE", "0"},
                                    {"NCCL_SOCKET_IFNAME", options.namespaces ? "=eth0" : "=lo"}}) {
    setenv(name, value, 0);
  }
}

}  // namespace

int run_processes(const Options& options, const std::vector<int>& hosts,
                  const std::function<void(int, const Nccl&)>& body) {
  return driver::run_in_children(static_cast<int>(hosts.size()), [&](int process) {
    alarm(options.timeout_s);
    become_host(options, process, hosts[process]);
    body(process, *new Nccl(options.nccl));
    return 0;
  });
}

int run_ranks(const Options& options, const std::function<void(int, const Nccl&)>& body) {
  std::vector<int> hosts(options.ranks);
  std::iota(hosts.begin(), hosts.end(), 0);
  return run_processes(options, hosts, body);
}

Comm::Comm(const Nccl& nccl, Meeting& meeting, int rank, int ranks, Bytes largest)
    : nccl_(nccl), ranks_(ranks), workspace_(driver::Elements::named("float", "sum"), largest, rank, ranks) {
  if (rank == 0) {
    nccl.check(nccl.get_unique_id(&meeting.id));
    meeting.published.raise();
  }
  meeting.published.await(1);
  nccl.check(nccl.init_rank(&comm_, ranks, meeting.id, rank));
}

Comm::~Comm() {
  // After an error the stream may never finish, and the process is about to end anyway.
  if (std::uncaught_exceptions() > 0) {
    static_cast<void>(stream_.release());
    return;
  }
  stream_->mark().wait();
  nccl_.destroy(comm_);
}

void Comm::enqueue(const Call& call, Stream* on) {
  Stream* stream = on != nullptr ? on : stream_.get();
  const auto* input = reinterpret_cast<float*>(workspace_.input(call));
  auto* output = reinterpret_cast<float*>(workspace_.output(call));
  const std::size_t share = call.count / ranks_;
  switch (call.kind) {
    case TransferKind::allreduce:
      return nccl_.check(
          nccl_.all_reduce(input, output, call.count, Nccl::kFloat, Nccl::kSum, comm_, stream));
    case TransferKind::allgather:
      return nccl_.check(nccl_.all_gather(input, output, share, Nccl::kFloat, comm_, stream));
    case TransferKind::reducescatter:
      return nccl_.check(nccl_.reduce_scatter(input, output, share, Nccl::kFloat, Nccl::kSum, comm_, stream));
    case TransferKind::send:
      nccl_.check(nccl_.group_start());
      if (call.send_to)
        nccl_.check(nccl_.send(input, call.count, Nccl::kFloat, *call.send_to, comm_, stream));
      if (call.receive_from)
        nccl_.check(nccl_.receive(output, call.count, Nccl::kFloat, *call.receive_from, comm_, stream));
      return nccl_.check(nccl_.group_end());
    case TransferKind::broadcast:
    case TransferKind::reduce:
      throw std::runtime_error("the stand-in GPU does not run a " + name_of(call.kind));
    case TransferKind::alltoall:
      nccl_.check(nccl_.group_start());
      for (int peer = 0; peer < ranks_; ++peer) {
        nccl_.check(nccl_.send(input + peer * share, share, Nccl::kFloat, peer, comm_, stream));
        nccl_.check(nccl_.receive(output + peer * share, share, Nccl::kFloat, peer, comm_, stream));
      }
      return nccl_.check(nccl_.group_end());
  }
}

void Comm::synchronize(Stream* on) {
  const Stream::Mark reached = (on != nullptr ? *on : *stream_).mark();
  while (reached.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
    int error = 0;
    nccl_.check(nccl_.async_error(comm_, &error));
    nccl_.check(error);
  }
}

void Comm::verify(const Call& call, std::uint32_t salt) {
  if (const std::size_t wrong = workspace_.count_wrong(call, salt)) {
    throw std::runtime_error(
        fmt::format("{} of {} floats: {} are wrong", name_of(call.kind), call.count, wrong));
  }
}

void Comm::run_checked(const Call& call, std::uint32_t salt) {
  fill(call, salt);
  enqueue(call);
  synchronize();
  verify(call, salt);
}

Call allreduce_of(std::size_t bytes) { return {TransferKind::allreduce, bytes / sizeof(float)}; }

Call send_of(std::size_t bytes, int rank) {
  Call call{TransferKind::send, bytes / sizeof(float)};
  (rank == 0 ? call.send_to : call.receive_from) = 1 - rank;
  return call;
}

}  // namespace echelon::rig
