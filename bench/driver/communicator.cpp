#include "bench/driver/communicator.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/clock.h"

namespace echelon::driver {
namespace {

constexpr std::size_t kWindow = 8;

Bytes largest_of(const Communicator::Shape& shape) {
  std::size_t count = 0;
  for (const Call& call : shape.calls) count = std::max(count, call.count);
  return {count * shape.elements.width};
}

}  // namespace

Communicator::Communicator(const PluginLibrary& library, const Shape& shape, int rank, std::uint64_t hash,
                           Seconds timeout)
    : net_(Net::open(library, kNewestNetVersion)),
      profiler_(
          Profiler::open(library, kNewestProfilerVersion, static_cast<int>(shape.ranks.size()), rank, hash)),
      rank_(rank),
      ranks_(static_cast<int>(shape.ranks.size())),
      device_(shape.device % net_->devices()),
      timeout_(timeout),
      workspace_(shape.elements, largest_of(shape), rank, ranks_) {}

Communicator::~Communicator() {
  for (const auto& [peer, listener] : listeners_) net_->close_listener(listener);
  for (auto* channels : {&senders_, &receivers_}) {
    for (const auto& [peer, channel] : *channels) {
      if (channel.memory != nullptr) net_->deregister_memory(channel.connection, channel.memory);
      if (channel.connection == nullptr) continue;
      channels == &senders_ ? net_->close_sender(channel.connection)
                            : net_->close_receiver(channel.connection);
    }
  }
}

std::unique_ptr<Communicator> Communicator::create(const PluginLibrary& library, Bootstrap& bootstrap,
                                                   const Shape& shape) {
  // As NCCL's hash does, this tells a recording which processes' communicators are one.
  const std::uint64_t hash = bootstrap.draw_together();
  const auto position = std::find(shape.ranks.begin(), shape.ranks.end(), bootstrap.rank());
  if (position == shape.ranks.end()) {
    bootstrap.all_gather<Offer>({});
    return nullptr;
  }
  auto communicator = std::make_unique<Communicator>(library, shape, position - shape.ranks.begin(), hash,
                                                     bootstrap.timeout());
  communicator->connect(bootstrap.all_gather(communicator->listen(shape.calls)));
  return communicator;
}

std::vector<Communicator::Offer> Communicator::listen(const std::vector<Call>& calls) {
  std::vector<Offer> offers;
  for (Call call : calls) {
    call.count = 0;
    for (const Schedule::Receive& receive : workspace_.schedule(call).receives) {
      if (listeners_.contains(receive.peer)) continue;
      listeners_[receive.peer] =
          net_->listen(device_, offers.emplace_back(Offer{receive.peer, rank_}).handle);
    }
  }
  return offers;
}

void Communicator::connect(const std::vector<std::vector<Offer>>& offers) {
  std::vector<Offer> mine;
  for (const std::vector<Offer>& theirs : offers) {
    std::copy_if(theirs.begin(), theirs.end(), std::back_inserter(mine),
                 [&](const Offer& o) { return o.from == rank_; });
  }
  const auto made = [&](Channel& channel, void* connection) {
    channel.connection = connection;
    if (connection == nullptr) return false;
    channel.memory =
        net_->register_memory(connection, workspace_.memory().data(), workspace_.memory().size());
    return true;
  };
  for (const Nanoseconds began = now(); !mine.empty() || !listeners_.empty(); std::this_thread::yield()) {
    for (auto offer = mine.begin(); offer != mine.end();) {
      offer =
          made(senders_[offer->to], net_->connect(device_, offer->handle)) ? mine.erase(offer) : offer + 1;
    }
    std::erase_if(listeners_, [&](const auto& entry) {
      if (!made(receivers_[entry.first], net_->accept(entry.second))) return false;
      net_->close_listener(entry.second);
      return true;
    });
    if (now() - began > timeout_)
      throw std::runtime_error("connecting took more than " + to_string(timeout_));
  }
}

void Communicator::enqueue(const Call& call) {
  ++enqueued_;
  const std::size_t whole = call.count * workspace_.elements().width;
  const Bytes size{is_sharded(call.kind) ? whole / ranks_ : whole};
  const bool pairwise = call.is_pairwise();
  void* shared = pairwise ? nullptr : profiler_->announce(operation_of(call.kind), size, -1);
  Call empty = call;
  empty.count = 0;
  const Schedule peers = workspace_.schedule(empty);
  const auto announce = [&](auto& channels, const auto& messages, Operation operation) {
    for (auto& [peer, channel] : channels) {
      if (std::ranges::any_of(messages, [peer = peer](const auto& message) { return message.peer == peer; }))
        channel.events.push_back(pairwise ? profiler_->announce(operation, size, peer) : shared);
    }
  };
  announce(senders_, peers.sends, Operation::send);
  announce(receivers_, peers.receives, Operation::receive);
}

Profiler::Step& Communicator::next_step(Channel& channel, bool is_send) {
  return channel.step.emplace(channel.step ? profiler_->next_step(*channel.step, is_send)
                                           : profiler_->step(channel.events.front(), is_send, 0));
}

void Communicator::finish_a_message(Channel& channel) {
  channel.open.pop_front();
  if (!channel.waiting.empty() || !channel.open.empty()) return;
  profiler_->finish(*std::exchange(channel.step, std::nullopt));
  channel.events.pop_front();
}

void Communicator::start(const Call& call) {
  schedule_ = workspace_.schedule(call);
  for (std::size_t i = 0; i < schedule_.sends.size(); ++i)
    senders_.at(schedule_.sends[i].peer).waiting.push_back(i);
  for (std::size_t i = 0; i < schedule_.receives.size(); ++i) {
    receivers_.at(schedule_.receives[i].peer).waiting.push_back(i);
  }
  is_received_.assign(schedule_.receives.size(), false);
  received_ = 0;
  unfinished_ = schedule_.sends.size() + schedule_.receives.size();
  last_movement_ = now();
  if (enqueued_ == 0) enqueue(call);
  --enqueued_;
}

bool Communicator::advance_sends(Channel& channel) {
  while (!channel.waiting.empty() && channel.open.size() < kWindow) {
    const Schedule::Send& send = schedule_.sends[channel.waiting.front()];
    if (received_ < send.after_receives) break;
    Profiler::Step& step = next_step(channel, true);
    void* request =
        net_->send(channel.connection, {send.data.data(), send.data.size(), channel.memory}, &step);
    if (request == nullptr) break;
    channel.open.emplace_back(request, channel.waiting.front());
    channel.waiting.pop_front();
  }
  if (channel.open.empty() || !net_->test(channel.open.front().first, nullptr)) return false;
  finish_a_message(channel);
  return true;
}

bool Communicator::advance_receives(Channel& channel) {
  while (!channel.waiting.empty() && channel.open.size() < kWindow) {
    const std::span data = schedule_.receives[channel.waiting.front()].data;
    Profiler::Step& step = next_step(channel, false);
    void* request = net_->receive(channel.connection,
                                  std::array{Message{data.data(), data.size(), channel.memory}}, &step);
    if (request == nullptr) break;
    channel.open.emplace_back(request, channel.waiting.front());
    channel.waiting.pop_front();
  }
  int size = 0;
  if (channel.open.empty() || !net_->test(channel.open.front().first, &size)) return false;
  const std::size_t index = channel.open.front().second;
  const Schedule::Receive& receive = schedule_.receives[index];
  finish_a_message(channel);
  if (static_cast<std::size_t>(size) != receive.data.size())
    throw std::runtime_error("a message arrived with the wrong size");
  const Elements& elements = workspace_.elements();
  if (receive.addend != nullptr)
    elements.reduce(receive.data.data(), receive.addend, receive.result, size / elements.width);
  is_received_[index] = true;
  while (received_ < is_received_.size() && is_received_[received_]) ++received_;
  return true;
}

bool Communicator::progress() {
  const std::size_t before = unfinished_;
  for (auto& [peer, channel] : receivers_) unfinished_ -= advance_receives(channel) ? 1 : 0;
  for (auto& [peer, channel] : senders_) unfinished_ -= advance_sends(channel) ? 1 : 0;
  if (unfinished_ == 0) return true;
  if (unfinished_ != before) {
    last_movement_ = now();
  } else if (now() - last_movement_ > timeout_) {
    throw std::runtime_error("no message has finished for " + to_string(timeout_));
  }
  return false;
}

void Communicator::run(const Call& call) {
  start(call);
  while (!progress()) std::this_thread::yield();
}

}  // namespace echelon::driver
