// Damage to the shared folder under a running job.

#include <sys/stat.h>

#include "base/input_file.h"
#include "tests/plugin/order.h"

namespace echelon::testing {
namespace {

class DamagedFolder : public Order {
 protected:
  void SetUp() override {
    start({{"ECHELON_SHARED", shared_}, {"ECHELON_METRICS", shared_}}, Variables{});
    gate_file_ = with_extension(".gate").at(0);
    record_ = record();
  }

  std::vector<std::filesystem::path> with_extension(const std::string& extension) const {
    std::vector<std::filesystem::path> files = files_in(shared_);
    std::erase_if(files, [&](const auto& file) { return file.extension() != extension; });
    return files;
  }

  std::string record() const {
    std::string line;
    std::getline(std::ifstream(gate_file_), line);
    return line;
  }

  void expect_order_and_repair() {
    EXPECT_LT(race({*first_, Operation::allreduce}, {*second_, Operation::send}), kSize / 2);
    await([&] { return record() == record_ && !log_.lines_with("has been made again").empty(); });
  }

  const std::filesystem::path shared_ = folder_ / "shared";
  std::filesystem::path gate_file_;
  std::string record_;
};

TEST_F(DamagedFolder, ATruncatedFileCostsNothing) {
  std::filesystem::resize_file(gate_file_, 0);
  expect_order_and_repair();
}

TEST_F(DamagedFolder, AnOverwrittenFileCostsNothing) {
  std::ofstream(gate_file_) << "0 " << std::string(100'000, '\xff');
  expect_order_and_repair();
}

TEST_F(DamagedFolder, AProcessThatStartsAfterItWasRemovedStillJoinsTheOthers) {
  std::filesystem::rename(shared_, folder_ / "removed");
  expect_order_and_repair();
  Host late({{"ECHELON_SHARED", shared_}, {"ECHELON_POLICY", "plan"}, {"ECHELON_JOB", "j"}});
  const auto communicator = late.communicator();
  {
    Link link(late, b_);
    const Announced bulk(*communicator, Operation::allreduce);
    EXPECT_EQ(link.transfer(1 << 20, &bulk), 1 << 20);
  }
  EXPECT_THAT(log_.lines_with("closed connection").back(),
              ::testing::Not(::testing::HasSubstr("gated_chunks=0")));
}

TEST_F(DamagedFolder, FilesComeBackOnceTheyCanBeWrittenAgain) {
  one_->complete(100, {*first_, Operation::allreduce});
  await([&] { return !with_extension(".prom").empty(); });
  // A plain file takes the folder's place, unless the plugin makes the folder again first.
  for (int attempt = 0; !std::filesystem::is_regular_file(shared_); ++attempt) {
    std::filesystem::rename(shared_, folder_ / std::to_string(attempt));
    std::ofstream(shared_) << "";
  }
  await([&] {
    return !log_.lines_with("There are no metrics").empty() && !log_.lines_with("is not a folder").empty();
  });
  EXPECT_EQ(one_->transfer(4096), 4096);
  const mode_t mask = umask(002);  // A folder that took this would be refused.
  std::filesystem::remove(shared_);
  await([&] { return record() == record_ && !with_extension(".prom").empty(); });
  umask(mask);
}

TEST_F(DamagedFolder, AJobThatSpansIpcNamespacesIsToldSo) {
  std::filesystem::path twin = gate_file_;
  twin.replace_extension().replace_extension(".1.gate");
  std::filesystem::copy_file(gate_file_, twin);
  std::filesystem::last_write_time(twin,
                                   std::filesystem::file_time_type::clock::now() + std::chrono::hours(1));
  Host late({{"ECHELON_SHARED", shared_}, {"ECHELON_POLICY", "plan"}, {"ECHELON_JOB", "j"}});
  const Link link(late, b_);
  EXPECT_THAT(log_.lines_with("hostIPC"), ::testing::SizeIs(1));
}

}  // namespace
}  // namespace echelon::testing
