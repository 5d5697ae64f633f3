#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include <array>
#include <thread>

#include "server/http/embedded_files.h"
#include "server/http/server.h"
#include "support/error_of.h"

namespace rondo::server {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

Response echo_or_file(const Request& request) {
  if (request.path == "/throw") throw std::runtime_error("broken");
  if (request.path == "/echo") return {.type = "text/plain", .body = "<" + request.body + ">"};
  return serve_file({{"index.html", "home"}, {"a.js", "script"}}, request);
}

class RunningServer {
 public:
  explicit RunningServer(Limits limits = {})
      : server_(0, echo_or_file, limits), thread_([this] { server_.run(); }) {}
  ~RunningServer() {
    server_.stop();
    thread_.join();
  }

  int port() const { return server_.port(); }

  Descriptor connect() const {
    Descriptor client(socket(AF_INET, SOCK_STREAM, 0));
    sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port()), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(::connect(client.number(), reinterpret_cast<sockaddr*>(&address), sizeof(address)), 0);
    return client;
  }

  static std::string read_to_end(const Descriptor& client) {
    std::string answer;
    std::array<char, 4096> buffer;
    for (ssize_t count; (count = recv(client.number(), buffer.data(), buffer.size(), 0)) > 0;)
      answer.append(buffer.data(), count);
    return answer;
  }

  std::string exchange(std::string_view request) const {
    const Descriptor client = connect();
    EXPECT_EQ(send(client.number(), request.data(), request.size(), MSG_NOSIGNAL), std::ssize(request));
    shutdown(client.number(), SHUT_WR);
    return read_to_end(client);
  }

  std::string get(const std::string& path, const std::string& headers = "Host: localhost\r\n") const {
    return exchange("GET " + path + " HTTP/1.1\r\n" + headers + "\r\n");
  }

  std::string post(const std::string& headers, const std::string& body) const {
    return exchange("POST /echo HTTP/1.1\r\nHost: localhost:80\r\n" + headers + "\r\n" + body);
  }

 private:
  Server server_;
  std::thread thread_;
};

auto has_status(int status) { return StartsWith("HTTP/1.1 " + std::to_string(status)); }

TEST(Http, ServesOnlyEmbeddedFiles) {
  const RunningServer server;
  EXPECT_THAT(server.get("/?x=1"), AllOf(has_status(200), HasSubstr("text/html"), EndsWith("\r\n\r\nhome")));
  EXPECT_THAT(server.get("/a.js"), AllOf(HasSubstr("text/javascript"), HasSubstr("default-src 'none'")));
  for (const char* path : {"/../a.js", "//a.js", "a.js", "/b.js"})
    EXPECT_THAT(server.get(path), has_status(404));
  EXPECT_THAT(server.exchange("PUT /a.js HTTP/1.1\r\nHost: localhost\r\n\r\n"), has_status(405));
  EXPECT_THAT(server.exchange("HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n"), EndsWith("Length: 4\r\n\r\n"));
}

TEST(Http, OneConnectionCarriesRequestsPastAFailedOne) {
  const RunningServer server;
  const std::string answers = server.exchange(
      "GET /throw HTTP/1.1\r\nHost: localhost\r\n\r\n"
      "POST /echo HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\nab"
      "POST /echo HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: "
      "chunked\r\n\r\n1\r\nc\r\n1\r\nd\r\n0\r\n\r\n");
  EXPECT_THAT(answers,
              AllOf(has_status(500), HasSubstr("broken\nHTTP/1.1 100"), HasSubstr("<ab>"), EndsWith("<cd>")));
}

TEST(Http, RefusesForeignHosts) {
  const RunningServer server;
  for (const std::string host : {"127.0.0.1", "127.0.0.1:9", "LocalHost:8080", "[::1]", "[::1]:1"})
    EXPECT_THAT(server.get("/", "Host: " + host + "\r\n"), has_status(200)) << host;
  for (const std::string host : {"", "80", "a.test", "localhost.a.test", "127.0.0.1.a.test:80",
                                 "localhost:80@a.test", "localhost\r\nHost: a.test"})
    EXPECT_THAT(server.get("/", "Host: " + host + "\r\n"), has_status(403)) << host;
  EXPECT_THAT(server.get("/", ""), has_status(403));
}

TEST(Http, RefusesOtherOrigins) {
  const RunningServer server;
  EXPECT_THAT(server.post("Origin: http://localhost:80\r\nSec-Fetch-Site: same-origin\r\n", ""),
              has_status(200));
  for (const std::string header :
       {"Origin: http://a.test", "Origin: null", "Origin: http://localhost:81", "Sec-Fetch-Site: same-site",
        "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: document"})
    EXPECT_THAT(server.post(header + "\r\n", ""), has_status(403)) << header;
  const std::string elsewhere = "Host: localhost\r\nSec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: ";
  EXPECT_THAT(server.get("/", elsewhere + "document\r\n"), has_status(200));
  EXPECT_THAT(server.get("/", elsewhere + "image\r\n"), has_status(403));
}

TEST(Http, KeepsItsLimits) {
  const RunningServer server({.header_bytes = 200, .body_bytes = 4});
  const std::string chunked = "Transfer-Encoding: chunked\r\n", filler(100000, 'x');
  EXPECT_THAT(server.post("Content-Length: 4\r\n", "abcd"), EndsWith("<abcd>"));
  EXPECT_THAT(server.post("Content-Length: 5\r\n", "abcde"),
              AllOf(has_status(413), HasSubstr("limit of 4 bytes")));
  EXPECT_THAT(server.post("Content-Length: 100000\r\n", filler), has_status(413));
  EXPECT_THAT(server.post(chunked, "3\r\nabc\r\n3\r\ndef\r\n0\r\n\r\n"), has_status(413));
  EXPECT_THAT(server.post(chunked, "1;" + filler), has_status(431));
  EXPECT_THAT(server.post("A: " + filler + "\r\n", ""), has_status(431));
  EXPECT_THAT(server.post("Content-Length: -1\r\n", ""), has_status(400));
  EXPECT_THAT(server.exchange("nonsense\r\n\r\n"), has_status(400));
  EXPECT_EQ(server.post("Content-Length: 4\r\n", "ab"), "");
}

TEST(Http, DropsASilentClient) {
  const RunningServer server({.patience = std::chrono::milliseconds(1)});
  EXPECT_EQ(RunningServer::read_to_end(server.connect()), "");
}

TEST(Http, LimitsConnectionsAndStopsWithOneOpen) {
  std::optional<RunningServer> server(std::in_place,
                                      Limits{.connections = 1, .patience = std::chrono::hours(1)});
  const Descriptor first = server->connect();
  EXPECT_THAT(RunningServer::read_to_end(server->connect()), has_status(503));
  server.reset();
  EXPECT_EQ(RunningServer::read_to_end(first), "");
}

TEST(Http, NamesAPortThatIsTaken) {
  const RunningServer server;
  EXPECT_THAT(test::error_of([&] { const Server second(server.port(), echo_or_file); }),
              HasSubstr("cannot listen on 127.0.0.1:" + std::to_string(server.port())));
}

}  // namespace
}  // namespace rondo::server
