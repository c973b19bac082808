#pragma once

#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

#include "base/input_file.h"
#include "tests/plugin/order.h"

namespace echelon::testing {

/// A real process, which runs `body` and then waits to be killed. Make it before any thread.
class Child {
 public:
  struct Message {
    std::atomic<bool> is_ready;
    void* context;
    void* event;
  };

  template <typename Body>
  explicit Child(Body body) : id_(fork()) {
    if (id_ == 0) body(*message_);
    await([&] { return message_->is_ready.load(); });
  }
  Child(const Child&) = delete;
  ~Child() {
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
    munmap(message_, sizeof(Message));
  }

  [[noreturn]] static void rest(Message& message) {
    message.is_ready = true;
    while (true) pause();
  }

  int id() const { return id_; }
  const Message& message() const { return *message_; }

 private:
  Message* message_ = static_cast<Message*>(
      mmap(nullptr, sizeof(Message), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  int id_;
};

class Neighbours : public Order {
 protected:
  Variables sharing(Variables more = {}) const {
    more["ECHELON_SHARED"] = folder_ / "shared";
    return more;
  }

  std::vector<std::filesystem::path> shared_files(const std::string& extension) const {
    std::vector<std::filesystem::path> files = files_in(folder_ / "shared");
    std::erase_if(files, [&](const auto& file) { return file.extension() != extension; });
    return files;
  }

  static int segment_named_in(const std::filesystem::path& file) {
    return std::stoi(read_input_file(file, {100}));
  }

  /// It has an urgent send under way, with chunks in flight and more that are ready.
  std::unique_ptr<Child> busy_neighbour() const {
    return std::make_unique<Child>([&](Child::Message& message) {
      Host sender(sharing({{"ECHELON_POLICY", "static"}, {"ECHELON_JOB", "j"}})),
          receiver({}, driver::kNewestNetVersion, 1);
      const auto other = sender.communicator(), own = sender.communicator();
      Link idle(sender, receiver), busy(sender, receiver, kSize);
      const Announced bulk(*other, Operation::allreduce), urgent(*own, Operation::send);
      idle.transfer(1, &bulk);
      busy.receive({busy.incoming(0, kSize)});
      busy.send(busy.outgoing(0, kSize), &urgent);
      Child::rest(message);
    });
  }

  /// The chunks of one all-reduce, on a connection of its own, that went through the gate.
  int gated_chunks() {
    {
      Link link(*a_, b_, kSize / 8);
      const Announced bulk(*first_, Operation::allreduce);
      EXPECT_EQ(link.transfer(kSize / 8, &bulk), kSize / 8);
      EXPECT_TRUE(link.arrived(0, kSize / 8));
    }
    const std::string line = log_.lines_with("closed connection").back();
    return std::stoi(line.substr(line.find("gated_chunks=") + 13));
  }
};

}  // namespace echelon::testing
