#pragma once

#include <map>
#include <mutex>

#include "nccl-plugin/transport/tcp/control_link.h"

namespace echelon::plugin {

/// A process's links on one interface, one to each peer process. Thread-safe.
///
/// The called end of a link names it, and closes it with its last connection. The calling end keeps it until
/// then, so a name that is offered is never one that the caller has forgotten.
class ControlLinks {
 public:
  ControlLinks(const Address& address, ControlStream::Prepare prepare);

  const Token& process() const { return process_; }
  const Address& address() const { return address_; }
  PathListener& listener() const { return *listener_; }

  std::shared_ptr<ControlLink> called_by(const Token& process);
  std::shared_ptr<ControlLink> calling(const Token& link, const Address& peer);
  /// Forgets the links that nothing needs. Call it now and then.
  void sweep(Nanoseconds now);

 private:
  const Address address_;
  const ControlStream::Prepare prepare_;
  const std::shared_ptr<PathListener> listener_;
  Token process_{};

  std::mutex mutex_;
  std::map<Token, std::weak_ptr<ControlLink>> called_;     // By the caller's process.
  std::map<Token, std::shared_ptr<ControlLink>> calling_;  // By name.
  Nanoseconds swept_at_{0};
};

}  // namespace echelon::plugin
