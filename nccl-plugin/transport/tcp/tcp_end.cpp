#include "nccl-plugin/transport/tcp/tcp_end.h"

#include <algorithm>
#include <utility>

#include "nccl-plugin/transport/tcp/kernel_tcp.h"

namespace echelon::plugin {

TcpEnd::TcpEnd(std::shared_ptr<ControlLinks> links, const Socket& first, bool is_the_sender,
               const NicPaths* paths)
    : links_(std::move(links)), is_the_sender_(is_the_sender) {
  mine_.process = links_->process();
  std::ranges::copy(links_->address().octets(), mine_.address.begin());
  mine_.address_size = links_->address().octets().size();
  mine_.port = links_->listener().port();
  if (paths != nullptr) mine_.wish = paths->wanted ? PathWish::several : PathWish::where_hashed;
  if (is_the_sender) return;
  mine_.routers = routers_passed(first);
  mine_.paths = links_->listener().enrol();
}

TcpEnd::~TcpEnd() {
  if (!is_the_sender_) links_->listener().withdraw(mine_.paths);
}

Address TcpEnd::peer_address() const {
  return Address::from({theirs_.address.data(), theirs_.address_size}, theirs_.port,
                       links_->address().scope());
}

/// Each end opens its channel before it tells its number, so no frame comes too early.
bool TcpEnd::join(Socket& first) {
  const bool calls = mine_.process == theirs_.process ? is_the_sender_ : mine_.process < theirs_.process;
  if (calls && !first.read_rest(bytes_of(their_joining_), joining_heard_)) return false;
  if (!channel_) {
    channel_.emplace(calls ? links_->calling(their_joining_.control, peer_address())
                           : links_->called_by(theirs_.process));
    my_joining_ = {channel_->link().token(), channel_->number()};
  }
  if (!first.write_rest(bytes_of(my_joining_), joining_told_) ||
      !first.read_rest(bytes_of(their_joining_), joining_heard_))
    return false;
  channel_->pair_with(their_joining_.channel);
  // From here on, an end that gives up can say so on its channel.
  std::byte confirmation{};
  return calls ? first.read_rest(bytes_of(confirmation), confirmed_)
               : first.write_rest(bytes_of(confirmation), confirmed_);
}

bool TcpEnd::establish(Socket& first) {
  if (!first.write_rest(bytes_of(mine_), hello_told_) || !first.read_rest(bytes_of(theirs_), hello_heard_))
    return false;
  if (theirs_.address_size != 4 && theirs_.address_size != 16)
    throw protocol_violation(first.peer(), "an impossible greeting");
  if (!join(first)) return false;
  if (!channel_->link().begin()) {
    first.throw_if_abandoned();
    return false;
  }
  const Hello& sender = is_the_sender_ ? mine_ : theirs_;
  const Hello& receiver = is_the_sender_ ? theirs_ : mine_;
  has_paths_ = sender.wish != PathWish::one && receiver.wish != PathWish::one &&
               (sender.wish == PathWish::several || fabric_with(receiver.routers) == Fabric::hashed);
  return true;
}

void TcpEnd::tend(Nanoseconds now) {
  links_->sweep(now);
  // Even with one path, a new socket spares the credits the wait of one that an outage has backed off.
  channel_->keep_to_a_working_path(now);
}

}  // namespace echelon::plugin
