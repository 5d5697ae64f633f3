#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "rondo/error.h"

namespace rondo::io {

// The server could not be reached, or the connection broke. Another attempt may succeed.
class ConnectionError : public Error {
 public:
  using Error::Error;
};

struct HttpRequest {
  std::string url;
  std::string token;  // Sent to the URL's own scheme, host and port, and never after a redirect elsewhere.
  int64_t first_byte = 0;
  int64_t stall_seconds = 0;  // How long a silent server is waited for.
};

// The last response, after redirects.
struct HttpResponse {
  int64_t status = 0;
  std::map<std::string, std::string> headers;  // By lower-case name.

  bool ok() const { return status == 200 || status == 206; }
  // "" if absent.
  std::string header(const std::string& name) const;
};

// Passes each piece of the body to `receive`, if the response is ok(). Exceptions from `receive` pass
// through.
HttpResponse http_get(const HttpRequest& request,
                      const std::function<void(const HttpResponse&, std::string_view)>& receive);

// Percent-encodes all of a path but its slashes.
std::string url_path(std::string_view path);

}  // namespace rondo::io
