#include "server/http/connection.h"

#include <utility>

#include <fmt/core.h>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/out_of_memory.h"
#include "base/strings.h"

namespace rondo::server {
namespace {

// How long a client has to read its last answer and close, if it is still sending.
constexpr auto kLinger = std::chrono::seconds(2);

namespace http = boost::beast::http;
using RequestParser = http::request_parser<http::string_body>;

std::string_view standard_view(boost::beast::string_view text) { return {text.data(), text.size()}; }

[[noreturn]] void refuse_large_body(const Limits& limits) {
  throw HttpError(413, fmt::format("the body is over the limit of {} bytes", limits.body_bytes));
}

// Feeds the parser from `unread`, and that from the socket. False if the connection ends first.
bool parse_until(bool (RequestParser::*done)() const, RequestParser& parser, const Socket& socket,
                 std::string& unread, const Limits& limits, Deadline deadline) {
  bool starved = unread.empty();
  while (!(parser.*done)()) {
    if (starved && !socket.receive(unread, deadline)) {
      if (Deadline::clock::now() < deadline) return false;
      throw HttpError(400, fmt::format("the request did not arrive within the limit of {} seconds",
                                       std::chrono::duration<double>(limits.patience).count()));
    }
    boost::beast::error_code error;
    unread.erase(0, parser.put(boost::asio::buffer(unread), error));
    starved = error == http::error::need_more || unread.empty();
    // The parser sets no limit on the lines between chunks.
    if (error == http::error::header_limit || (starved && unread.size() > limits.header_bytes))
      throw HttpError(431, fmt::format("the headers are over the limit of {} bytes", limits.header_bytes));
    if (error == http::error::body_limit) refuse_large_body(limits);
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

// False if the connection ends first.
bool read_body(RequestParser& parser, Request& request, const Socket& socket, std::string& unread,
               const Limits& limits, Deadline deadline) {
  if (parser.content_length().value_or(0) > limits.body_bytes) refuse_large_body(limits);
  parser.body_limit(limits.body_bytes);
  parser.eager(true);
  if (ascii_lower(request.header("expect").value_or("")) == "100-continue")
    socket.send("HTTP/1.1 100 Continue\r\n\r\n", deadline);
  if (!parse_until(&RequestParser::is_done, parser, socket, unread, limits, deadline)) return false;
  request.body = std::move(parser.get().body());
  return true;
}

void refuse_line_breaks(const Headers& headers) {
  for (const auto& [name, value] : headers) {
    if ((name + value).find_first_of("\r\n") != std::string::npos)
      throw HttpError(500, "a header of the answer has a line break");
  }
}

std::string response_head(const Response& response, bool is_chunked, bool keep_alive) {
  std::string head =
      fmt::format("HTTP/1.1 {} {}\r\n{}", response.status,
                  standard_view(http::obsolete_reason(http::int_to_status(response.status))), kGuardHeaders);
  for (const auto& [name, value] : response.headers) head += fmt::format("{}: {}\r\n", name, value);
  if (response.status == 401) head += "WWW-Authenticate: Bearer\r\n";
  if (!response.type.empty()) head += fmt::format("Content-Type: {}\r\n", response.type);
  if (is_chunked) head += "Transfer-Encoding: chunked\r\n";
  if (!response.stream && response.status != 204)
    head += fmt::format("Content-Length: {}\r\n", response.body.size());
  return head + (keep_alive ? "\r\n" : "Connection: close\r\n\r\n");
}

}  // namespace

void turn_away(const Socket& socket, const Response& response) {
  socket.send(response_head(response, false, false) + response.body, Deadline::clock::now());
}

void Connection::converse() {
  for (auto wait = service_.limits.patience; await_request(wait) && exchange();) wait = service_.limits.idle;
}

std::optional<Deadline> Connection::idle_since() const {
  const std::lock_guard lock(mutex_);
  return idle_since_;
}

bool Connection::close_if_idle() {
  const std::lock_guard lock(mutex_);
  if (!idle_since_ || socket_.await_bytes(Deadline::clock::now())) return false;
  idle_since_.reset();
  is_closing_ = true;
  socket_.cut();
  return true;
}

void Connection::drain() {
  is_closing_ = true;
  close_if_idle();
}

void Connection::cut() {
  socket_.cut();
  abandon();
}

// Reads nothing while it counts as idle, so that `close_if_idle` sees a request that has just come.
bool Connection::await_request(std::chrono::milliseconds wait) {
  const Deadline now = Deadline::clock::now();
  std::unique_lock lock(mutex_);
  if (unread_.empty()) idle_since_ = idle_since_.value_or(now);
  const Deadline deadline = is_closing_ ? now : now + wait;
  lock.unlock();
  const bool has_request = !unread_.empty() || socket_.await_bytes(deadline);
  lock.lock();
  idle_since_.reset();
  return has_request;
}

bool Connection::exchange() {
  const Limits& limits = service_.limits;
  const Deadline arrival = Deadline::clock::now() + limits.patience;
  RequestParser parser;
  parser.header_limit(limits.header_bytes);
  parser.body_limit(UINT64_MAX);  // Until the guards have had their say.
  Request request;
  Response response;
  bool keep_alive = false;
  try {
    if (!parse_until(&RequestParser::is_header_done, parser, socket_, unread_, limits, arrival)) return false;
    request = request_without_body(parser);
    request.abandoned = abandoned_.get_token();
    std::optional<Response> preflight = service_.guards.preflight(request);
    if (!preflight) service_.guards.admit(request);
    if (!read_body(parser, request, socket_, unread_, limits, arrival)) return false;
    keep_alive = parser.get().version() == 11 && parser.keep_alive();
    response = preflight ? std::move(*preflight) : service_.handler(request);
    refuse_line_breaks(response.headers);
  } catch (const HttpError& error) {
    response = service_.refusal(error);
  } catch (const std::exception& error) {
    response = service_.refusal(HttpError(500, reason_for(error)));
  }
  for (auto& header : service_.guards.cors_headers(request)) response.headers.push_back(std::move(header));

  keep_alive = keep_alive && !is_closing_;
  // HTTP/1.0, which proxies still speak, has no chunks. Its stream ends with the connection.
  const bool is_chunked = response.stream && parser.get().version() == 11;
  if (!send(response_head(response, is_chunked, keep_alive))) return false;
  if (request.method != "HEAD" && !send_body(response, is_chunked)) return false;
  if (!keep_alive) socket_.finish(Deadline::clock::now() + kLinger);
  return keep_alive;
}

bool Connection::send_body(const Response& response, bool is_chunked) {
  if (!response.stream) return send(response.body);
  try {
    response.stream([&](std::string_view bytes) {
      // An empty chunk would end the body.
      return is_chunked && !bytes.empty() ? send(fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes))
                                          : send(bytes);
    });
  } catch (const std::exception&) {
    return false;
  }
  return send(is_chunked ? "0\r\n\r\n" : "");
}

bool Connection::send(std::string_view bytes) {
  if (socket_.send(bytes, Deadline::clock::now() + service_.limits.patience)) return true;
  cut();  // Part of it may have gone, so nothing can follow.
  return false;
}

}  // namespace rondo::server
