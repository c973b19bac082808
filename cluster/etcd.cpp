#include "cluster/etcd.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/beast/core/detail/base64.hpp>
#include <nlohmann/json.hpp>
#include <random>
#include <utility>

#include "base/text.h"

namespace echelon::cluster {
namespace {

namespace base64 = boost::beast::detail::base64;
using nlohmann::json;

constexpr std::chrono::seconds kCallTimeout{2};
constexpr std::chrono::seconds kQuietWatch{10};
constexpr const char* kAuthenticate = "auth/authenticate";

std::string encoded(const std::string& bytes) {
  std::string text(base64::encoded_size(bytes.size()), 0);
  base64::encode(text.data(), bytes.data(), bytes.size());
  return text;
}

// The gateway leaves out what is empty or zero, and gives numbers as text.
std::string bytes_in(const json& object, const char* key) {
  const std::string text = object.value(key, "");
  std::string bytes(base64::decoded_size(text.size()) + 3, 0);
  bytes.resize(base64::decode(bytes.data(), text.data(), text.size()).first);
  return bytes;
}

std::int64_t integer_in(const json& object, const char* key) {
  return parse_integer(object.value(key, "0")).value_or(0);
}

std::string end_of(std::string prefix) {
  ++prefix.back();
  return encoded(prefix);
}

/// The answer itself, which a stream wraps.
json unwrapped(std::string_view line) {
  json answer = json::parse(line, nullptr, false);
  if (!answer.is_object()) throw EtcdError("it answered " + quote(line));
  if (const auto error = answer.find("error"); error != answer.end())
    throw EtcdError(printable(error->is_string() ? error->get<std::string>() : error->value("message", "")));
  if (answer.contains("code")) throw EtcdError(printable(answer.value("message", "")));
  return answer.contains("result") ? std::move(answer["result"]) : std::move(answer);
}

}  // namespace

Etcd::Etcd(const EtcdAccess& access)
    : access_(access), http_(access.tls), endpoint_(std::random_device()() % access.endpoints.size()) {}

void Etcd::authenticate() {
  if (!access_.user.empty() && token_.empty())
    token_ = call(kAuthenticate, {{"name", access_.user}, {"password", access_.password}}).value("token", "");
}

void Etcd::post(const std::string& path, const Json& request, std::chrono::seconds longest_silence,
                const std::function<void(const Json&)>& on_answer, const Stop& stop) {
  if (path != kAuthenticate) authenticate();
  const std::string& endpoint = access_.endpoints[endpoint_];
  const auto failure = [&](const char* cause) {
    token_.clear();
    endpoint_ = (endpoint_ + 1) % access_.endpoints.size();
    return EtcdError(fmt::format("etcd at {}: {}", printable(endpoint), cause));
  };
  try {
    http_.post({endpoint + "/v3/" + path, request.dump(-1, ' ', false, json::error_handler_t::replace),
                token_, longest_silence, [&](std::string_view line) { on_answer(unwrapped(line)); }, stop});
  } catch (const EtcdError& error) {
    throw failure(error.what());
  } catch (const json::exception&) {
    throw failure("its answer is not understood");
  }
}

json Etcd::call(const std::string& path, const Json& request) {
  json answer = json::object();
  post(path, request, kCallTimeout, [&](const json& whole) { answer = whole; });
  if (answer.empty()) throw EtcdError("etcd gave an empty answer");
  return answer;
}

Etcd::Lease Etcd::grant(std::chrono::seconds life) {
  return call("lease/grant", {{"TTL", life.count()}}).value("ID", "");
}

bool Etcd::renew(const Lease& lease) {
  return integer_in(call("lease/keepalive", {{"ID", lease}}), "TTL") > 0;
}

void Etcd::revoke(const Lease& lease) { call("lease/revoke", {{"ID", lease}}); }

bool Etcd::write(const std::vector<Change>& changes, const std::optional<Leadership>& leadership) {
  json request = json::object();
  if (leadership) {
    request["compare"].push_back({{"key", encoded(leadership->key)},
                                  {"target", "CREATE"},
                                  {"create_revision", std::to_string(leadership->revision)}});
  }
  for (const auto& [key, value, lease] : changes) {
    json change = {{"key", encoded(key)}};
    if (value) change["value"] = encoded(*value);
    if (!lease.empty()) change["lease"] = lease;
    request["success"].push_back(json::object({{value ? "request_put" : "request_delete_range", change}}));
  }
  return call("kv/txn", request).value("succeeded", false);
}

std::optional<Etcd::Entry> Etcd::get(const std::string& key) {
  const json found = call("kv/range", {{"key", encoded(key)}}).value("kvs", json::array());
  if (found.empty()) return std::nullopt;
  return Entry{bytes_in(found[0], "value"), found[0].value("lease", ""),
               integer_in(found[0], "mod_revision")};
}

/// Up to 3.4.16 the gateway fails on a reply above 4 MiB, and any etcd is slow over a huge one. Pages can
/// only be limited in keys, so each is sized by the values of the last.
Etcd::Listing Etcd::list(const std::string& prefix) {
  constexpr std::size_t kSafeKeys = 2;  // etcd takes no value above 1.5 MiB.
  constexpr std::size_t kMostKeys = 200;
  constexpr std::size_t kPageBytes = 2 << 20;
  Listing listing;
  std::size_t limit = kSafeKeys;
  for (std::string from = prefix;;) {
    json page;
    try {
      page = call("kv/range", {{"key", encoded(from)},
                               {"range_end", end_of(prefix)},
                               {"limit", limit},
                               {"revision", std::to_string(listing.revision)}});
    } catch (const EtcdError&) {
      if (std::exchange(limit, kSafeKeys) == kSafeKeys) throw;
      continue;
    }
    if (listing.revision == 0)
      listing.revision = integer_in(page.value("header", json::object()), "revision");
    std::size_t largest = 1;
    for (const json& entry : page.value("kvs", json::array())) {
      const std::string& value = listing.values[bytes_in(entry, "key")] = bytes_in(entry, "value");
      largest = std::max(largest, value.size());
    }
    if (!page.value("more", false) || listing.values.empty()) return listing;
    from = listing.values.rbegin()->first + '\0';
    limit = std::clamp(std::min(kPageBytes / largest, 4 * limit), kSafeKeys, kMostKeys);
  }
}

bool Etcd::watch(const std::string& prefix, std::int64_t& revision,
                 const std::function<void(Change)>& on_change, const Stop& stop) {
  using Clock = std::chrono::steady_clock;
  bool is_kept = true;
  std::optional<Clock::time_point> heard_at;
  const auto on_answer = [&](const json& answer) {
    heard_at = Clock::now();
    // A revision from the future means that etcd was restored or replaced.
    is_kept = is_kept && integer_in(answer, "compact_revision") == 0 &&
              !(answer.value("created", false) && integer_in(answer.at("header"), "revision") < revision);
    if (is_kept && answer.value("canceled", false))
      throw EtcdError(printable(answer.value("cancel_reason", "")));
    for (const json& event : answer.value("events", json::array())) {
      const json& entry = event.at("kv");
      const bool is_deleted = event.value("type", "") == "DELETE";
      on_change(
          {bytes_in(entry, "key"), is_deleted ? std::nullopt : std::optional(bytes_in(entry, "value"))});
      // The rest of a revision's changes may be in the next fragment.
      revision = integer_in(entry, "mod_revision") - (answer.value("fragment", false) ? 1 : 0);
    }
  };
  const json range = {{"key", encoded(prefix)},
                      {"range_end", end_of(prefix)},
                      {"start_revision", std::to_string(revision + 1)},
                      {"fragment", true}};  // Catching up can pass the gateway's limit too.
  // A connection that has died is as quiet as a cluster where nothing happens, so a quiet watch is made anew.
  post("watch", json::object({{"create_request", range}}), 2 * kQuietWatch, on_answer,
       [&] { return stop() || !is_kept || (heard_at && Clock::now() - *heard_at > kQuietWatch); });
  return is_kept;
}

std::optional<Etcd::Leadership> Etcd::campaign(const std::string& election, const Lease& lease,
                                               const std::string& candidate, const Stop& stop) {
  std::optional<Leadership> leadership;
  post(
      "election/campaign", {{"name", encoded(election)}, {"lease", lease}, {"value", encoded(candidate)}},
      std::chrono::hours(1),
      [&](const json& answer) {
        const json& leader = answer.at("leader");
        leadership = {bytes_in(leader, "key"), integer_in(leader, "rev")};
      },
      stop);
  return leadership;
}

}  // namespace echelon::cluster
