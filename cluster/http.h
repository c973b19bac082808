#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>

namespace echelon::cluster {

/// etcd could not be reached, or refused.
struct EtcdError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct TlsFiles {
  std::string authority;
  std::string certificate;
  std::string key;
};

/// Posts requests over a connection that it keeps. Used by one thread.
class Http {
 public:
  struct Request {
    std::string url;
    std::string body;
    std::string authorization;
    std::chrono::seconds longest_silence;
    /// Gets each line of the answer as it comes, and may throw.
    std::function<void(std::string_view)> on_line;
    /// Asked at least once a second. True ends the request, with no error.
    std::function<bool()> gives_up;
  };

  explicit Http(TlsFiles tls);

  /// Throws EtcdError.
  void post(const Request& request);

 private:
  TlsFiles tls_;
  std::unique_ptr<void, void (*)(void*)> handle_;
};

}  // namespace echelon::cluster
