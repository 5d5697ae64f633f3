#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::server {

using Deadline = std::chrono::steady_clock::time_point;

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor();

  int number() const { return number_; }

 private:
  int number_;
};

// A connection, which must not outlive its Listener. Its calls give false once the peer has left, the
// deadline has passed or the listener has stopped.
class Socket {
 public:
  Socket(Descriptor socket, const Descriptor& stopped) : socket_(std::move(socket)), stopped_(stopped) {}

  // Appends at least one byte.
  bool receive(std::string& bytes, Deadline deadline) const;
  bool send(std::string_view bytes, Deadline deadline) const;
  // Says that nothing more will be sent, and discards what still arrives. Closing with bytes unread would
  // reset the connection, and the peer might never see the answer.
  void finish(Deadline deadline) const;

 private:
  Descriptor socket_;
  const Descriptor& stopped_;
};

// A TCP port on 127.0.0.1.
class Listener {
 public:
  // Port 0 takes any that is free.
  explicit Listener(int port);

  int port() const { return port_; }
  // Waits for a connection, or gives none after `stop`.
  std::optional<Socket> accept() const;
  // Safe in a signal handler.
  void stop() const;

 private:
  Descriptor socket_;
  Descriptor stopped_;  // Readable after `stop`.
  int port_;
};

}  // namespace rondo::server
