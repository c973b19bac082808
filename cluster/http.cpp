#include "cluster/http.h"

#include <curl/curl.h>

#include <array>

#include "base/text.h"

namespace echelon::cluster {
namespace {

using Clock = std::chrono::steady_clock;

struct Exchange {
  const Http::Request& request;
  std::string unread;
  Clock::time_point heard_at = Clock::now();
  std::exception_ptr thrown;
  bool gave_up = false;
};

std::size_t on_bytes(char* bytes, std::size_t /*size*/, std::size_t count, void* opaque) {
  constexpr std::size_t kLongestLine = 1 << 30;
  Exchange& exchange = *static_cast<Exchange*>(opaque);
  try {
    std::size_t end = exchange.unread.size();
    exchange.unread.append(bytes, count);
    while ((end = exchange.unread.find('\n', end)) != std::string::npos) {
      exchange.request.on_line(std::string_view(exchange.unread).substr(0, end));
      exchange.unread.erase(0, end + 1);
      end = 0;
    }
    if (exchange.unread.size() > kLongestLine) throw EtcdError("its answer is too long");
    exchange.heard_at = Clock::now();
    return count;
  } catch (...) {  // Nothing may be thrown through libcurl.
    exchange.thrown = std::current_exception();
    return 0;
  }
}

int on_progress(void* opaque, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  Exchange& exchange = *static_cast<Exchange*>(opaque);
  exchange.gave_up = exchange.request.gives_up && exchange.request.gives_up();
  return exchange.gave_up || Clock::now() - exchange.heard_at > exchange.request.longest_silence ? 1 : 0;
}

}  // namespace

Http::Http(TlsFiles tls) : tls_(std::move(tls)), handle_(curl_easy_init(), curl_easy_cleanup) {
  if (!handle_) throw std::runtime_error("libcurl cannot start");
  CURL* handle = handle_.get();
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_PROXY, "");  // A host's web proxy is not for its cluster.
  curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 2L);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_bytes);
  curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_progress);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
  if (!tls_.authority.empty()) {
    curl_easy_setopt(handle, CURLOPT_CAINFO, tls_.authority.c_str());
    curl_easy_setopt(handle, CURLOPT_CAPATH, nullptr);
  }
  if (!tls_.certificate.empty()) curl_easy_setopt(handle, CURLOPT_SSLCERT, tls_.certificate.c_str());
  if (!tls_.key.empty()) curl_easy_setopt(handle, CURLOPT_SSLKEY, tls_.key.c_str());
}

void Http::post(const Request& request) {
  // A member that is cut off from the others would otherwise keep a watch open and silent.
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "Grpc-Metadata-Hasleader: true"), curl_slist_free_all);
  curl_slist_append(headers.get(), "Expect:");
  if (!request.authorization.empty())
    curl_slist_append(headers.get(), ("Authorization: " + request.authorization).c_str());

  Exchange exchange{request};
  std::array<char, CURL_ERROR_SIZE> cause{};
  CURL* handle = handle_.get();
  curl_easy_setopt(handle, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request.body.c_str());
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &exchange);
  curl_easy_setopt(handle, CURLOPT_XFERINFODATA, &exchange);
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, cause.data());
  const CURLcode result = curl_easy_perform(handle);
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, nullptr);

  if (exchange.thrown) std::rethrow_exception(exchange.thrown);
  if (exchange.gave_up) return;
  if (result == CURLE_ABORTED_BY_CALLBACK) throw EtcdError("it does not answer");
  // The detailed message for a failed connection has a time in it, and would be logged anew at each attempt.
  const bool has_details =
      cause[0] != 0 && result != CURLE_COULDNT_CONNECT && result != CURLE_OPERATION_TIMEDOUT;
  if (result != CURLE_OK) throw EtcdError(has_details ? printable(cause.data()) : curl_easy_strerror(result));
  if (!exchange.unread.empty()) request.on_line(exchange.unread);
}

}  // namespace echelon::cluster
