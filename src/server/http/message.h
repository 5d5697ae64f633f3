#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "rondo/error.h"

namespace rondo::server {

struct Request {
  // By its name in lower case.
  std::optional<std::string_view> header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::nullopt : std::optional<std::string_view>(found->second);
  }

  std::string method;
  std::string path;  // As it was sent, without the query.
  // Names are in lower case. The values of a repeated header are joined by ", ".
  std::map<std::string, std::string> headers;
  std::string body;
};

struct Response {
  int status = 200;
  std::string type;  // Of the body, if there is one.
  std::string body;
};

// A refusal, which is answered with this status.
class HttpError : public Error {
 public:
  HttpError(int code, const std::string& message) : Error(message), status(code) {}

  int status;
};

}  // namespace rondo::server
