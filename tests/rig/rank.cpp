#include "tests/rig/rank.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/mman.h>

#include <cstdlib>
#include <utility>

#include "base/text.h"
#include "bench/driver/launcher.h"
#include "tests/standin/device_memory.h"

namespace echelon::rig {
namespace {

void describe_the_host(standin::HostLayout layout, int process, Place place) {
  layout.gpus = place.gpus;
  setenv("NCCL_HOSTID", fmt::format("standin-{}", place.gpus > 1 ? place.host : process).c_str(), 1);
  setenv("STANDIN_GPUS", std::to_string(place.gpus).c_str(), 1);
  setenv("STANDIN_GPU", std::to_string(place.gpu).c_str(), 1);
  if (layout.nics > 0) setenv("NCCL_IB_HCA", ("=" + join(layout.port_names(place.host), ",")).c_str(), 1);
  if (layout.gpus == 1 && layout.nics == 0) return;
  const std::string xml = layout.xml(place.host);
  const int file = memfd_create("topology", MFD_CLOEXEC);
  if (write(file, xml.data(), xml.size()) != std::ssize(xml))
    throw std::runtime_error("cannot write a topology");
  setenv("NCCL_TOPO_FILE", fmt::format("/proc/self/fd/{}", file).c_str(), 1);
}

void become_host(const Options& options, int process, int host) {
  if (options.namespaces) {
    const std::string path = fmt::format("/run/netns/h{}", host);
    if (setns(open(path.c_str(), O_RDONLY | O_CLOEXEC), CLONE_NEWNET) != 0)
      throw std::runtime_error("cannot enter " + path);
  }
  for (std::string assignment : options.host_variables) {
    if (const std::size_t place = assignment.find("{}"); place != std::string::npos) {
      assignment.replace(place, 2, std::to_string(host));
    }
    const std::size_t equals = assignment.find('=');
    setenv(assignment.substr(0, equals).c_str(), assignment.substr(equals + 1).c_str(), 1);
  }
  setenv("RANK", std::to_string(process).c_str(), 1);
  // Rings make runs comparable. The stand-in GPU also has trees and LL128, for those who ask.
  for (const auto& [name, value] : {std::pair{"NCCL_ALGO", "Ring"},
                                    {"NCCL_PROTO", "^LL128"},
                                    {"NCCL_RAS_ENABLE", "0"},

                                    {"NCCL_SOCKET_IFNAME", options.namespaces ? "=eth0" : "=lo"}}) {
    setenv(name, value, 0);
  }
}

}  // namespace

int run_processes(const Options& options, const std::vector<Place>& places,
                  const std::function<void(int, const Nccl&)>& body) {
  standin::reserve_device_memory();
  return driver::run_in_children(static_cast<int>(places.size()), [&](int process) {
    alarm(options.timeout_s);
    describe_the_host(options.layout, process, places[process]);
    become_host(options, process, places[process].host);
    const Nccl& nccl = *new Nccl(options.nccl);
    // This release's own IB transport crashes on Soft-RoCE otherwise.
    if (nccl.version / 100 == 228) setenv("NCCL_GIN_TYPE", "0", 0);
    body(process, nccl);
    return 0;
  });
}

int run_ranks(const Options& options, const std::function<void(int, const Nccl&)>& body) {
  const int gpus = options.layout.gpus;
  std::vector<Place> places(options.ranks);
  for (int rank = 0; rank < options.ranks; ++rank) places[rank] = {rank / gpus, rank % gpus, gpus};
  return run_processes(options, places, body);
}

Comm::Comm(const Nccl& nccl, Meeting& meeting, int rank, int ranks, Bytes largest)
    : nccl_(nccl), ranks_(ranks), workspace_(driver::Elements::named("float", "sum"), largest, rank, ranks) {
  if (rank == 0) {
    nccl.check(nccl.get_unique_id(&meeting.id));
    meeting.published.raise();
  }
  meeting.published.await(1);
  settle(nccl.init_rank(&comm_, ranks, meeting.id, rank));
  settle(Nccl::kInProgress);  // This call may succeed before it has finished.
}

Comm::Comm(Comm& whole, int colour, int rank, int ranks, Bytes largest)
    : nccl_(whole.nccl_),
      ranks_(ranks),
      workspace_(driver::Elements::named("float", "sum"), largest, rank, ranks) {
  whole.settle(nccl_.split(whole.comm_, colour, rank, &comm_, nullptr));
  while (std::atomic_ref(comm_).load() == nullptr) whole.settle(Nccl::kInProgress);
  settle(Nccl::kInProgress);
}

void Comm::settle(int result) const {
  for (; result == Nccl::kInProgress; nccl_.check(nccl_.async_error(comm_, &result)))
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  nccl_.check(result);
}

void Comm::abort() { nccl_.check(nccl_.abort(std::exchange(comm_, nullptr))); }

Comm::~Comm() {
  // After an error the stream may never finish, and the process is about to end anyway.
  if (std::uncaught_exceptions() > 0) {
    static_cast<void>(stream_.release());
    return;
  }
  stream_->mark().wait();
  if (comm_ != nullptr) nccl_.destroy(comm_);
}

void Comm::enqueue(const Call& call, Stream* on) {
  nccl_.check(nccl_.group_start());
  call_nccl(call, on != nullptr ? on : stream_.get());
  settle(nccl_.group_end());
}

void Comm::call_nccl(const Call& call, Stream* stream) {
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
    case TransferKind::broadcast:
      return nccl_.check(nccl_.broadcast(input, output, call.count, Nccl::kFloat, call.root, comm_, stream));
    case TransferKind::reduce:
      return nccl_.check(
          nccl_.reduce(input, output, call.count, Nccl::kFloat, Nccl::kSum, call.root, comm_, stream));
    case TransferKind::send:
      if (call.send_to)
        nccl_.check(nccl_.send(input, call.count, Nccl::kFloat, *call.send_to, comm_, stream));
      if (call.receive_from)
        nccl_.check(nccl_.receive(output, call.count, Nccl::kFloat, *call.receive_from, comm_, stream));
      return;
    case TransferKind::alltoall:
      for (int peer = 0; peer < ranks_; ++peer) {
        nccl_.check(nccl_.send(input + peer * share, share, Nccl::kFloat, peer, comm_, stream));
        nccl_.check(nccl_.receive(output + peer * share, share, Nccl::kFloat, peer, comm_, stream));
      }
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
