#include "server/http/guards.h"

#include "base/strings.h"

namespace rondo::server {
namespace {

bool names_loopback(std::string_view host) {
  const size_t colon = host.find_last_not_of("0123456789");
  if (colon != std::string_view::npos && host[colon] == ':') host = host.substr(0, colon);
  return host == "127.0.0.1" || host == "localhost" || host == "[::1]";
}

}  // namespace

void refuse_foreign(const Request& request) {
  const std::string host = ascii_lower(request.header("host").value_or(""));
  if (!names_loopback(host)) throw HttpError(403, "this server answers only to 127.0.0.1 and localhost");

  const auto origin = request.header("origin");
  // A plain GET, as for an image, has no Origin. A link from elsewhere may still open a page.
  const std::string_view site = request.header("sec-fetch-site").value_or("none");
  const bool follows_link = request.method == "GET" && request.header("sec-fetch-dest") == "document";
  if ((origin && *origin != "http://" + host) || (site != "none" && site != "same-origin" && !follows_link))
    throw HttpError(403, "this server refuses requests from other origins");
}

}  // namespace rondo::server
