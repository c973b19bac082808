#pragma once

#include <deque>

#include "cluster/job_folders.h"

namespace echelon::cluster {

/// Keeps a host's reports in etcd, under a lease, so that they go when the agent does.
class Publisher {
 public:
  Publisher(const EtcdAccess& access, const Keys& keys, std::string host);
  Publisher(const Publisher&) = delete;
  ~Publisher();

  /// `clock_offset` is the coordinator's time of day minus ours. After a failure it logs, and rests a little.
  void publish(const JobFolders::LocalJobs& jobs, Seconds clock_offset);
  /// The shortest recent call to etcd.
  Seconds round_trip() const;

 private:
  struct Published {
    std::vector<std::shared_ptr<const Report>> reports;
    Seconds clock_offset{0};
    Measurement measurement;
  };

  void keep_the_lease();
  bool may_write(unsigned user, std::size_t bytes);
  void write(const std::string& key, std::optional<std::string> value);
  std::string key_of(const std::string& job) const { return keys_.reports + job + "/" + host_; }
  void publish_measurement(const std::string& key, const JobFolders::LocalJob& job);

  Etcd etcd_;
  const Keys& keys_;
  std::string host_;
  Etcd::Lease lease_;
  Nanoseconds renews_at_{0};
  Nanoseconds rests_until_{0};
  std::deque<Seconds> round_trips_;
  std::map<std::string, Published> published_;
  std::map<unsigned, Seconds> paid_up_at_;  // By user.
  StatusLog status_;
};

}  // namespace echelon::cluster
