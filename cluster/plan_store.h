#pragma once

#include "cluster/service.h"
#include "scheduler/plan/plan.h"

namespace echelon::cluster {

/// The plans in etcd, as one leader knows and writes them. Changes are gathered until flush().
class PlanStore {
 public:
  /// Reads what earlier leaders left. Throws EtcdError.
  PlanStore(Etcd& etcd, const Keys& keys, Etcd::Leadership leadership);

  /// The jobs that have something stored.
  std::vector<std::string> jobs() const;
  /// The hosts' parts, if they are whole and for so many classes.
  std::vector<JobPlan> parts_of(const std::string& job, int classes) const;
  /// `hosts` is by rank. False, with nothing changed, if a host's part is too large.
  bool put(const std::string& job, const Plan& plan, const std::vector<std::string>& hosts);
  void remove(const std::string& job);
  /// Throws EtcdError, and may then be called again.
  void flush();

 private:
  using Parts = std::map<std::string, std::string>;  // By key.

  void replace(const std::string& job, Parts parts);

  Etcd& etcd_;
  const Keys& keys_;
  Etcd::Leadership leadership_;
  std::map<std::string, Parts> stored_;
  std::map<std::string, std::optional<std::string>> unwritten_;
};

}  // namespace echelon::cluster
