#pragma once

#include <string_view>

#include "server/http/message.h"

// Every site that the user visits can make the browser send requests to loopback. These keep such sites out.
namespace rondo::server {

// Throws HttpError for a Host that is not loopback's, which is how DNS rebinding looks, and for a request
// that another origin made. Any port will do, since a tunnel may change it.
void refuse_foreign(const Request& request);

// For every response. A page loads only this server's files, runs no inline script, cannot turn text into
// markup, and cannot be framed.
constexpr std::string_view kGuardHeaders =
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'\r\n"
    "Cross-Origin-Opener-Policy: same-origin\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n"
    "X-Content-Type-Options: nosniff\r\n"
    "Cache-Control: no-store\r\n";

}  // namespace rondo::server
