#include "nccl-plugin/transport/verbs/endpoint.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <utility>

namespace echelon::plugin {
namespace {

struct Registration final : Memory {
  std::array<Domain::Region, kMostRails> regions;
};

}  // namespace

Endpoint::Endpoint(std::vector<Rail> rails, const VerbsSettings& settings, std::string peer, bool may_recover)
    : settings_(settings), peer_(std::move(peer)), rails_(std::move(rails)) {
  mine.may_recover = may_recover ? 1 : 0;
  mine.mailbox = reinterpret_cast<std::uintptr_t>(mailbox_.get());
  for (const Rail& rail : rails_) {
    mailbox_regions_.push_back(rail.domain->register_records(mailbox_.get(), sizeof(Mailbox)));
    mine.mailbox_keys.at(mine.rails) = mailbox_regions_.back()->rkey;
    mine.ports.at(mine.rails++) = PortAddress::of(*rail.port, rail.gid);
  }
}

std::unique_ptr<Path> Endpoint::make_path(std::size_t route, Path::Depth depth) const {
  const Rail& rail = rails_[route % rails()];
  // To connect through a port that is down can take seconds.
  ibv_port_attr port{};
  if (told_ > 0 && (verbs().query_port(rail.domain->context(), rail.port->number, &port) != 0 ||
                    port.state != IBV_PORT_ACTIVE))
    throw system_failure("use " + rail.port->device.summary, ENETDOWN);
  auto path = std::make_unique<Path>(rail, settings_, depth);
  path->route = route;
  path->rail = route % rails();
  return path;
}

void Endpoint::add_lanes(std::size_t lanes, std::size_t paths, std::size_t their_rails, Path::Depth depth) {
  const std::size_t routes = std::max(rails(), their_rails);
  mine.lanes = lanes;
  mine.paths = paths;
  paths_.resize(lanes * kMostPaths);
  for (std::size_t index = 0; index < lanes * paths; ++index)
    install(index / paths, index % paths, make_path(index % paths % routes, depth));
}

std::unique_ptr<Path> Endpoint::install(std::size_t lane, std::size_t index, std::unique_ptr<Path> path) {
  std::unique_ptr<Path>& place = paths_[lane * kMostPaths + index];
  std::erase(open_paths_, place.get());
  place.swap(path);
  if (!place) return path;
  place->lane = lane;
  place->index = index;
  open_paths_.push_back(place.get());
  return path;
}

bool Endpoint::tell(Socket& control_socket) {
  // Not before, since the receiver's options are what is left of the sender's once it has connected.
  for (std::size_t index = 0; told_ == 0 && index < open_paths_.size(); ++index)
    mine.pairs[index] = open_paths_[index]->pair.address();
  return control_socket.write_rest(bytes_of(mine), told_);
}

bool Endpoint::hear(Socket& control_socket) {
  if (!control_socket.read_rest(bytes_of(theirs), heard_)) return false;
  if (!theirs.is_possible() || (mine.lanes > 0 && (theirs.lanes != mine.lanes || theirs.paths != mine.paths)))
    throw protocol_violation(peer_, "an impossible introduction");
  return true;
}

bool Endpoint::connect(std::span<const Marking> markings) {
  for (std::size_t index = 0; index < open_paths_.size(); ++index) {
    Path& path = *open_paths_[index];

    if (!connect(path, theirs.pairs[index], markings[path.lane])) return false;
  }
  return true;
}

bool Endpoint::connect(Path& path, const PairAddress& far, Marking marking) const {
  path.far_rail = path.route % theirs.rails;
  path.far_number = far.number;
  return path.pair.connect(theirs.ports[path.far_rail], far, marking, peer_);
}

void Endpoint::check_events() const {
  for (const Rail& rail : rails_) rail.domain->log_events();
  // Such a device may never complete or fail what it was given.
  if (std::ranges::all_of(rails_, [](const Rail& rail) { return rail.domain->has_died(); }))
    throw Failure(abi::Result::system_error, port(0).device.summary + " has reported a fatal error");
}

void Endpoint::abort() noexcept {
  for (Path* path : open_paths_) path->take_down();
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
                                 const Path& path) const {
  ibv_send_wr request{.sg_list = &local, .num_sge = 1, .opcode = opcode};
  request.wr.rdma = {theirs.mailbox + offset, theirs.mailbox_keys[path.far_rail]};
  return request;
}

void Endpoint::take_a_failure(const ibv_wc& completion, Path& path) const {
  path.has_flushed_a_receive = path.has_flushed_a_receive || completion.wr_id == kReceive;
  if (std::exchange(path.is_down, true)) return;
  path.error = std::make_unique<Failure>(peer_lost(
      peer_, fmt::format("an RDMA operation on {} ended with '{}' (status {}, vendor code {}){}",
                         port(path.rail).device.summary, verbs().wc_status_str(completion.status),
                         static_cast<int>(completion.status), completion.vendor_err, event_of(path))));
  if (!recovers() || (completion.status != IBV_WC_RETRY_EXC_ERR && completion.status != IBV_WC_WR_FLUSH_ERR))
    throw Failure(*path.error);
}

bool Endpoint::heard_a_keepalive() {
  std::atomic_ref(mailbox_->own_keepalive).fetch_add(1, std::memory_order_relaxed);
  const std::uint64_t keepalive = std::atomic_ref(mailbox_->peers_keepalive).load(std::memory_order_relaxed);
  return std::exchange(last_keepalive_, keepalive) != keepalive;
}

}  // namespace echelon::plugin
