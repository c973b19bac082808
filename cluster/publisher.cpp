#include "cluster/publisher.h"

#include <fmt/core.h>

#include "base/clock.h"
#include "base/text.h"
#include "cluster/planning/plan_review.h"

namespace echelon::cluster {
namespace {

constexpr std::chrono::seconds kAgentLease{15};
constexpr std::chrono::seconds kRest{1};
/// Reports are published anew if their times were this far from the coordinator's clock.
constexpr Seconds kLargestClockChange{0.05};

bool have_alike_calls(const Report& a, const Report& b) {
  const auto shape_of = [](const Recording::Call& call) {
    return std::tie(call.communicator, call.operation, call.size, call.peer);
  };
  const std::vector<Recording::Call>& ours = a.recording.calls;
  const std::vector<Recording::Call>& theirs = b.recording.calls;
  return !ours.empty() && a.edition == b.edition &&
         std::equal(ours.begin(), ours.end(), theirs.begin(), theirs.end(),
                    [&](const auto& one, const auto& other) { return shape_of(one) == shape_of(other); });
}

/// A host's ranks are mostly tensor-parallel shards or replicas, and one's calls stand for all.
std::vector<Report> condensed(const JobFolders::LocalJob& job, Seconds clock_offset) {
  std::vector<Report> reports;
  for (const auto& own : job.reports) {
    const auto twin = std::find_if(reports.begin(), reports.end(),
                                   [&](const Report& earlier) { return have_alike_calls(earlier, *own); });
    Report report = *own;
    report.gpu_uuids.clear();  // The coordinator needs only the number.
    if (!report.recording.calls.empty())
      report.recording.process.origin_us += static_cast<std::int64_t>(1e6 * clock_offset.count());
    if (twin != reports.end()) {
      report.like = twin->recording.process.rank;
      report.recording.calls.clear();
    }
    reports.push_back(std::move(report));
  }
  return reports;
}

}  // namespace

Publisher::Publisher(const EtcdAccess& access, const Keys& keys, std::string host)
    : etcd_(access), keys_(keys), host_(std::move(host)) {}

Publisher::~Publisher() {
  try {
    if (!lease_.empty()) etcd_.revoke(lease_);
  } catch (const std::exception&) {  // It will expire.
  }
}

Seconds Publisher::round_trip() const {
  return round_trips_.empty() ? Seconds{0} : *std::min_element(round_trips_.begin(), round_trips_.end());
}

void Publisher::keep_the_lease() {
  constexpr std::size_t kRemembered = 12;
  if (now() < renews_at_) return;
  if (lease_.empty()) lease_ = etcd_.grant(kAgentLease);
  const Nanoseconds began = now();
  if (!etcd_.renew(lease_)) {
    lease_.clear();
    published_.clear();
    throw EtcdError("this agent's lease has expired");
  }
  if (round_trips_.size() == kRemembered) round_trips_.pop_front();
  round_trips_.emplace_back(now() - began);
  renews_at_ = began + kAgentLease / 3;
}

/// etcd keeps every version until it compacts, and stops taking any when it is full. So each user has an
/// allowance, which a job that starts or renews its reports stays well within.
bool Publisher::may_write(unsigned user, std::size_t bytes) {
  constexpr double kBytesPerSecond = 10'000;
  constexpr double kBytesOfAWrite = 2000;
  constexpr Seconds kSaved{400};
  Seconds& paid_up_at = paid_up_at_.try_emplace(user, Seconds::min()).first->second;
  if (paid_up_at > now()) return false;
  paid_up_at = std::max<Seconds>(paid_up_at, now() - kSaved) +
               Seconds{(kBytesOfAWrite + static_cast<double>(bytes)) / kBytesPerSecond};
  return true;
}

void Publisher::write(const std::string& key, std::optional<std::string> value) {
  const Etcd::Lease lease = value ? lease_ : "";
  etcd_.write({{key, std::move(value), lease}});
}

/// Only each time that it covers twice as many iterations, which spares etcd.
void Publisher::publish_measurement(const std::string& key, const JobFolders::LocalJob& job) {
  const std::optional<Measurement> latest = JobFolders::measurement(job);
  const auto published = published_.find(key);
  if (!latest || published == published_.end() || latest->iterations < PlanReview::kLeastIterations) return;
  Measurement& known = published->second.measurement;
  if ((latest->plan == known.plan && latest->iterations < 2 * known.iterations) || !may_write(job.user, 0))
    return;
  write(keys_.measurements + key, serialize(*latest));
  known = *latest;
}

void Publisher::publish(const JobFolders::LocalJobs& jobs, Seconds clock_offset) {
  if (now() < rests_until_) return;
  try {
    if (jobs.empty() && published_.empty()) {
      lease_.clear();  // An idle host costs etcd nothing.
      renews_at_ = {};
      return;
    }
    keep_the_lease();
    for (const auto& [key, published] : std::map(published_)) {
      if (jobs.contains(key)) continue;
      write(key_of(key), std::nullopt);
      if (published.measurement.plan != 0) write(keys_.measurements + key, std::nullopt);
      published_.erase(key);
      status_.end(key, fmt::format("job {} has left", key));
    }
    for (const auto& [key, job] : jobs) {
      publish_measurement(key, job);
      const auto old = published_.find(key);
      if (old != published_.end() && old->second.reports == job.reports &&
          std::chrono::abs(old->second.clock_offset - clock_offset) < kLargestClockChange)
        continue;
      std::string value = serialize(condensed(job, clock_offset));
      const bool fits = value.size() <= Report::kLargest.count;
      if (!may_write(job.user, fits ? value.size() : 0)) continue;
      published_.try_emplace(key);  // A write that times out may still be done, and must then be undone.
      write(key_of(key), fits ? std::optional(std::move(value)) : std::nullopt);
      published_[key] = {job.reports, clock_offset, published_[key].measurement};
      status_.say(key, fits ? fmt::format("job {} has {} here", key, counted(job.reports.size(), "rank"))
                            : fmt::format("job {} reports more than 1 MB; set its ECHELON_DESCRIPTION", key));
    }
    status_.end("", "reports reach etcd again");
  } catch (const EtcdError& error) {
    status_.say("", fmt::format("reports are not published: {}", error.what()));
    renews_at_ = {};
    rests_until_ = now() + kRest;
  }
}

}  // namespace echelon::cluster
