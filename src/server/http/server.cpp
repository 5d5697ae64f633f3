#include "server/http/server.h"

#include <utility>

#include <fmt/core.h>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/strings.h"
#include "server/http/guards.h"

namespace rondo::server {
namespace {

namespace http = boost::beast::http;
using RequestParser = http::request_parser<http::string_body>;

std::string_view standard_view(boost::beast::string_view text) { return {text.data(), text.size()}; }

// Feeds the parser from `unread`, and that from the socket. False if the connection ends first.
bool parse_until(bool (RequestParser::*done)() const, RequestParser& parser, const Socket& socket,
                 std::string& unread, const Limits& limits, Deadline deadline) {
  bool starved = unread.empty();
  while (!(parser.*done)()) {
    if (starved && !socket.receive(unread, deadline)) return false;
    boost::beast::error_code error;
    unread.erase(0, parser.put(boost::asio::buffer(unread), error));
    starved = error == http::error::need_more || unread.empty();
    // The parser sets no limit on the lines between chunks.
    if (error == http::error::header_limit || (starved && unread.size() > limits.header_bytes))
      throw HttpError(431, fmt::format("the headers are over the limit of {} bytes", limits.header_bytes));
    if (error == http::error::body_limit)
      throw HttpError(413, fmt::format("the body is over the limit of {} bytes", limits.body_bytes));
    if (error && error != http::error::need_more) throw HttpError(400, "bad request: " + error.message());
  }
  return true;
}

Request request_without_body(const RequestParser& parser) {
  const std::string_view target = standard_view(parser.get().target());
  Request request = {.method = std::string(standard_view(parser.get().method_string())),
                     .path = std::string(target.substr(0, target.find('?')))};
  for (const auto& field : parser.get()) {
    const auto [entry, is_first] =
        request.headers.try_emplace(ascii_lower(standard_view(field.name_string())));
    entry->second.append(is_first ? "" : ", ").append(standard_view(field.value()));
  }
  return request;
}

std::string response_head(const Response& response, bool keep_alive) {
  std::string head =
      fmt::format("HTTP/1.1 {} {}\r\n{}", response.status,
                  standard_view(http::obsolete_reason(http::int_to_status(response.status))), kGuardHeaders);
  if (!response.type.empty()) head += fmt::format("Content-Type: {}\r\n", response.type);
  if (response.status != 204) head += fmt::format("Content-Length: {}\r\n", response.body.size());
  return head + (keep_alive ? "\r\n" : "Connection: close\r\n\r\n");
}

Response plain_refusal(int status, std::string_view reason) {
  return {.status = status, .type = "text/plain; charset=utf-8", .body = fmt::format("{}\n", reason)};
}

}  // namespace

Server::Server(int port, Handler handler, Limits limits)
    : listener_(port), handler_(std::move(handler)), limits_(limits) {}

Server::~Server() { stop(); }

void Server::run() {
  while (std::optional<Socket> socket = listener_.accept()) {
    connections_.remove_if([](const std::future<void>& connection) {
      return connection.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (connections_.size() >= limits_.connections) {
      const Response busy =
          plain_refusal(503, fmt::format("the limit is {} connections", limits_.connections));
      socket->send(response_head(busy, false) + busy.body, Deadline::clock::now());
      continue;
    }
    connections_.push_back(std::async(
        std::launch::async, [this](Socket peer) { converse(peer); }, std::move(*socket)));
  }
}

void Server::converse(const Socket& socket) const {
  const auto deadline = [this] { return Deadline::clock::now() + limits_.patience; };
  std::string unread;
  for (bool keep_alive = true; keep_alive;) {
    RequestParser parser;
    parser.header_limit(limits_.header_bytes);
    parser.body_limit(limits_.body_bytes);
    const Deadline arrival = deadline();
    Request request;
    Response response;
    keep_alive = false;
    try {
      if (!parse_until(&RequestParser::is_header_done, parser, socket, unread, limits_, arrival)) return;
      request = request_without_body(parser);
      refuse_foreign(request);
      if (request.header("expect") == "100-continue") socket.send("HTTP/1.1 100 Continue\r\n\r\n", arrival);
      if (!parse_until(&RequestParser::is_done, parser, socket, unread, limits_, arrival)) return;
      request.body = std::move(parser.get().body());
      keep_alive = parser.get().version() == 11 && parser.keep_alive();
      response = handler_(request);
    } catch (const HttpError& error) {
      response = plain_refusal(error.status, error.what());
    } catch (const std::exception& error) {
      response = plain_refusal(500, error.what());
    }
    if (!socket.send(response_head(response, keep_alive), deadline())) return;
    if (request.method != "HEAD" && !socket.send(response.body, deadline())) return;
  }
  socket.finish(deadline());
}

}  // namespace rondo::server
