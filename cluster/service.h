// What the agent and the coordinator have in common.
#pragma once

#include <string>

#include "base/daemon.h"
#include "cluster/etcd.h"

namespace echelon::cluster {

struct EtcdFlags {
  std::string endpoints = "127.0.0.1:2379";
  std::string prefix = "/echelon";
  std::string authority;
  std::string certificate;
  std::string key;
  std::string user;
  std::string password_file;
};

struct AgentOptions {
  EtcdFlags etcd;
  std::string host;
  std::vector<std::string> folders;
  bool power = false;
  bool allows_clocks = false;
  std::string clock_state = "/run/echelon/locked-gpus";
};

/// Throws InputError.
EtcdAccess access_from(const EtcdFlags& flags);

/// Where things are in etcd. A job is known there as UID/NAME, so that no user can speak for another's.
struct Keys {
  explicit Keys(const std::string& prefix);

  /// It ends in a slash, so that no other host's key begins with it.
  std::string plan_of(const std::string& job, const std::string& host) const {
    return plans + job + "/" + host + "/";
  }

  std::string reports;       ///< Then JOB/HOST.
  std::string measurements;  ///< Among the reports; then JOB.
  std::string plans;
  std::string heartbeat;  ///< Among the plans.
  std::string election;
  std::string readings;  ///< These two, then HOST.
  std::string clocks;
  std::string power_heartbeat;
  std::string power_election;
};

}  // namespace echelon::cluster
