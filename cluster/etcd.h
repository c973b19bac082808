#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <vector>

#include "cluster/http.h"

namespace echelon::cluster {

struct EtcdAccess {
  std::vector<std::string> endpoints;
  TlsFiles tls;
  std::string user;
  std::string password;
};

/// etcd's v3 interface, through its JSON gateway. Every call throws EtcdError, and the next then goes to
/// another endpoint. Used by one thread.
class Etcd {
 public:
  using Lease = std::string;
  using Stop = std::function<bool()>;

  /// Proof of having won an election, for as long as its key lasts.
  struct Leadership {
    std::string key;
    std::int64_t revision = 0;
  };

  /// With no value, the key is deleted.
  struct Change {
    std::string key;
    std::optional<std::string> value;
    Lease lease;
  };

  struct Entry {
    std::string value;
    Lease lease;
    std::int64_t revision = 0;  ///< Of its latest change.
  };

  struct Listing {
    std::map<std::string, std::string> values;
    std::int64_t revision = 0;
  };

  explicit Etcd(const EtcdAccess& access);

  Lease grant(std::chrono::seconds life);
  /// False if it has expired.
  bool renew(const Lease& lease);
  void revoke(const Lease& lease);

  /// All at once, and at most 128. False, with nothing done, if the leadership has been lost.
  bool write(const std::vector<Change>& changes, const std::optional<Leadership>& leadership = {});
  std::optional<Entry> get(const std::string& key);
  Listing list(const std::string& prefix);
  /// Reports changes after `revision`, and keeps that up to date. Returns true when it has been quiet for a
  /// while or is stopped, and false if those changes are no longer kept.
  bool watch(const std::string& prefix, std::int64_t& revision, const std::function<void(Change)>& on_change,
             const Stop& stop);
  /// Waits to win, unless it is stopped.
  std::optional<Leadership> campaign(const std::string& election, const Lease& lease,
                                     const std::string& candidate, const Stop& stop);

 private:
  using Json = nlohmann::json;

  void post(const std::string& path, const Json& request, std::chrono::seconds longest_silence,
            const std::function<void(const Json&)>& on_answer, const Stop& stop = {});
  void authenticate();
  Json call(const std::string& path, const Json& request);

  const EtcdAccess& access_;
  Http http_;
  std::size_t endpoint_;
  std::string token_;
};

}  // namespace echelon::cluster
