#include "nccl-plugin/transport/tcp/control_links.h"

#include <utility>

namespace echelon::plugin {

ControlLinks::ControlLinks(const Address& address, ControlStream::Prepare prepare)
    : address_(address), prepare_(std::move(prepare)), listener_(std::make_shared<PathListener>(address)) {
  draw_token(process_);
}

std::shared_ptr<ControlLink> ControlLinks::called_by(const Token& process) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<ControlLink> link = called_[process].lock();
  if (!link || link->has_ended())
    called_[process] = link = std::make_shared<ControlLink>(listener_, prepare_);
  return link;
}

std::shared_ptr<ControlLink> ControlLinks::calling(const Token& link, const Address& peer) {
  const std::lock_guard lock(mutex_);
  if (!calling_.contains(link)) calling_.emplace(link, std::make_shared<ControlLink>(link, peer, prepare_));
  return calling_.at(link);
}

void ControlLinks::sweep(Nanoseconds now) {
  const std::lock_guard lock(mutex_);
  if (now - swept_at_ < std::chrono::milliseconds(500)) return;
  swept_at_ = now;
  std::erase_if(called_, [](const auto& entry) { return entry.second.expired(); });
  std::erase_if(calling_, [](const auto& entry) {
    return entry.second.use_count() == 1 && entry.second->lacks_a_socket();
  });
}

}  // namespace echelon::plugin
