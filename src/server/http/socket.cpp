#include "server/http/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstring>

#include "base/fail.h"

namespace rondo::server {
namespace {

bool wait_for_socket(const Descriptor& socket, short event, const Descriptor& stopped, Deadline deadline) {
  std::array<pollfd, 2> watched = {{{socket.number(), event, 0}, {stopped.number(), POLLIN, 0}}};
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Deadline::clock::now()).count();
    if (left <= 0) return false;
    if (poll(watched.data(), watched.size(), static_cast<int>(std::min<int64_t>(left, INT_MAX))) > 0)
      return watched[1].revents == 0;
  }
}

bool should_try_again() { return errno == EAGAIN || errno == EINTR; }

void enable_option(const Descriptor& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.number(), level, option, &on, sizeof(on));
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

bool Socket::receive(std::string& bytes, Deadline deadline) const {
  std::array<char, 16384> buffer;
  while (wait_for_socket(socket_, POLLIN, stopped_, deadline)) {
    const ssize_t count = recv(socket_.number(), buffer.data(), buffer.size(), 0);
    if (count < 0 && should_try_again()) continue;
    if (count > 0) bytes.append(buffer.data(), count);
    return count > 0;
  }
  return false;
}

bool Socket::send(std::string_view bytes, Deadline deadline) const {
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket_.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (!should_try_again() || !wait_for_socket(socket_, POLLOUT, stopped_, deadline)) {
      return false;
    }
  }
  return true;
}

void Socket::finish(Deadline deadline) const {
  shutdown(socket_.number(), SHUT_WR);
  for (std::string unread; receive(unread, deadline);) unread.clear();
}

Listener::Listener(int port)
    : socket_(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)),
      stopped_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  sockaddr_in address = {};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* general = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  enable_option(socket_, SOL_SOCKET, SO_REUSEADDR);
  if (stopped_.number() < 0 || bind(socket_.number(), general, size) != 0 ||
      listen(socket_.number(), SOMAXCONN) != 0 || getsockname(socket_.number(), general, &size) != 0)
    fail("cannot listen on 127.0.0.1:{}: {}", port, std::strerror(errno));
  port_ = ntohs(address.sin_port);
}

std::optional<Socket> Listener::accept() const {
  while (wait_for_socket(socket_, POLLIN, stopped_, Deadline::max())) {
    Descriptor peer(accept4(socket_.number(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (peer.number() >= 0) {
      enable_option(peer, IPPROTO_TCP, TCP_NODELAY);
      return Socket(std::move(peer), stopped_);
    }
    if (!should_try_again() && errno != ECONNABORTED)
      fail("cannot accept a connection: {}", std::strerror(errno));
  }
  return std::nullopt;
}

void Listener::stop() const { eventfd_write(stopped_.number(), 1); }

}  // namespace rondo::server
