#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <future>
#include <list>
#include <string>

#include "server/http/message.h"
#include "server/http/socket.h"

namespace rondo::server {

struct Limits {
  uint32_t header_bytes = 64 << 10;  // Answered with 431. Every server on localhost adds to the cookies.
  uint64_t body_bytes = 1 << 20;     // 413.
  size_t connections = 64;           // 503.
  // For a request to arrive whole, and for an answer to be taken. The connection is then closed.
  std::chrono::milliseconds patience = std::chrono::seconds(30);
};

// Called from several threads at once. An HttpError is answered with its status, and other exceptions with
// 500.
using Handler = std::function<Response(const Request&)>;

// HTTP/1.1 on 127.0.0.1, with a thread for each connection. Requests reach the handler only past guards.h.
class Server {
 public:
  // Listens at once. Port 0 takes any that is free.
  Server(int port, Handler handler, Limits limits = {});
  // Waits for the handlers that still run.
  ~Server();

  int port() const { return listener_.port(); }
  // Serves until `stop`.
  void run();
  // Safe in a signal handler.
  void stop() const { listener_.stop(); }

 private:
  void converse(const Socket& socket) const;

  Listener listener_;
  Handler handler_;
  Limits limits_;
  std::list<std::future<void>> connections_;
};

}  // namespace rondo::server
