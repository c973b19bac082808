#include "nccl-plugin/verbs/endpoint.h"

#include <fmt/core.h>

#include <atomic>
#include <utility>

namespace echelon::plugin {
namespace {

struct Registration final : Memory {
  std::array<Domain::Region, kMostRails> regions;
};

}  // namespace

Endpoint::Endpoint(std::vector<Rail> rails, const VerbsSettings& settings, std::string peer)
    : settings_(settings), peer_(std::move(peer)), rails_(std::move(rails)) {
  mine.mailbox = reinterpret_cast<std::uintptr_t>(mailbox_.get());
  for (const Rail& rail : rails_) {
    mailbox_regions_.push_back(rail.domain->register_records(mailbox_.get(), sizeof(Mailbox)));
    mine.mailbox_keys.at(mine.rails) = mailbox_regions_.back()->rkey;
    mine.ports.at(mine.rails++) = PortAddress::of(*rail.port);
  }
}

std::vector<ibv_cq*> Endpoint::add_queues(std::uint32_t entries) {
  std::vector<ibv_cq*> added;
  added.reserve(rails_.size());
  for (const Rail& rail : rails_)
    added.push_back(queues_.emplace_back(make_completion_queue(*rail.domain, entries)).get());
  return added;
}

ReliablePair& Endpoint::add_pair(std::size_t rail, ReliablePair::Queues queues) {
  return pairs_.emplace_back(*rails_[rail].domain, port(rail), settings_, queues);
}

bool Endpoint::tell(Socket& lifeline) {
  // Not before, since the receiver's options are what is left of the sender's once it has connected.
  for (std::size_t index = 0; told_ == 0 && index < lanes_.size(); ++index)
    mine.pairs[index] = lanes_[index]->address();
  return lifeline.write_rest(bytes_of(mine), told_);
}

bool Endpoint::hear(Socket& lifeline) {
  if (!lifeline.read_rest(bytes_of(theirs), heard_)) return false;
  if (!theirs.is_possible() || (mine.lanes > 0 && (theirs.lanes != mine.lanes || theirs.paths != mine.paths)))
    throw protocol_violation(peer_, "an impossible introduction");
  for (std::size_t path = 0; path < theirs.paths; ++path) their_rail_of_path_[path] = path % theirs.rails;
  return true;
}

bool Endpoint::connect(std::span<const Marking> markings) {
  for (std::size_t index = 0; index < lanes_.size(); ++index) {
    const PortAddress& port = theirs.ports[their_rail(index % mine.paths)];
    if (!lanes_[index]->connect(port, theirs.pairs[index], markings[index / mine.paths], peer_)) return false;
  }
  return true;
}

void Endpoint::abort() noexcept {
  for (ReliablePair& pair : pairs_) pair.abort();
}

std::unique_ptr<Memory> Endpoint::register_memory(const Range& range, bool must_be_writable) const {
  auto registration = std::make_unique<Registration>();
  registration->is_on_a_gpu = range.kind != abi::kHostMemory;
  for (std::size_t rail = 0; rail < rails() && range.size > 0; ++rail) {
    const Domain::Region& region = registration->regions[rail] =
        rails_[rail].domain->cover(range, must_be_writable);
    registration->local_keys[rail] = region->lkey;
    registration->remote_keys[rail] = region->rkey;
  }
  return registration;
}

ibv_send_wr Endpoint::to_mailbox(ibv_wr_opcode opcode, ibv_sge& local, std::size_t offset,
                                 std::size_t path) const {
  ibv_send_wr request{.sg_list = &local, .num_sge = 1, .opcode = opcode};
  request.wr.rdma = {theirs.mailbox + offset, theirs.mailbox_keys[their_rail(path)]};
  return request;
}

std::unique_ptr<Failure> Endpoint::failure_of(const ibv_wc& completion, std::size_t rail) const {
  return std::make_unique<Failure>(
      peer_lost(peer_, fmt::format("an RDMA operation on {} ended with '{}' (status {}, vendor code {})",
                                   port(rail).device.summary, verbs().wc_status_str(completion.status),
                                   static_cast<int>(completion.status), completion.vendor_err)));
}

bool Endpoint::heard_a_pulse() {
  std::atomic_ref(mailbox_->own_pulse).fetch_add(1, std::memory_order_relaxed);
  const std::uint64_t pulse = std::atomic_ref(mailbox_->peers_pulse).load(std::memory_order_relaxed);
  return std::exchange(last_pulse_, pulse) != pulse;
}

}  // namespace echelon::plugin
