#include <gmock/gmock.h>
#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <condition_variable>
#include <csignal>
#include <future>
#include <thread>

#include "server/desktop.h"
#include "server/http/embedded_files.h"
#include "server/http/server.h"
#include "support/error_of.h"

namespace rondo::server {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

Response echo_or_file(const Request& request) {
  if (request.path == "/throw") throw std::runtime_error("broken");
  if (request.path == "/echo") return {.type = "text/plain", .body = "<" + request.body + ">"};
  if (request.path == "/header") return {.headers = {{"X-Echo", request.body}}};
  if (request.path == "/stream") {
    return {.stream = [&request](const Write& write) {
      for (const char* piece : {"one", "", "and sixteen more"}) write(piece);
      if (request.body == "!") throw std::runtime_error("broken");
    }};
  }
  return serve_file({{"index.html", "home"}, {"a.js", "script"}}, request);
}

// Closed if the connection is refused.
Descriptor connect_to(const Server& server, const char* host = "127.0.0.1") {
  const addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* address = nullptr;
  if (getaddrinfo(host, std::to_string(server.port()).c_str(), &hints, &address) != 0) return Descriptor(-1);
  Descriptor client(socket(address->ai_family, SOCK_STREAM, 0));
  if (connect(client.number(), address->ai_addr, address->ai_addrlen) != 0) client = Descriptor(-1);
  freeaddrinfo(address);
  return client;
}

void send_all(const Descriptor& client, std::string_view bytes) {
  EXPECT_EQ(send(client.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
}

// To the end of the connection, or until the answer ends with `last`.
std::string read_answer(const Descriptor& client, std::string_view last = {}) {
  std::string answer;
  std::array<char, 4096> buffer;
  for (ssize_t count; (last.empty() || !answer.ends_with(last)) &&
                      (count = recv(client.number(), buffer.data(), buffer.size(), 0)) > 0;)
    answer.append(buffer.data(), count);
  return answer;
}

std::string request_for(const std::string& path) {
  return "GET " + path + " HTTP/1.1\r\nHost: localhost\r\n\r\n";
}

// Keeps each request for /hold, and each stream of /hold-stream, until it is abandoned or `release` is
// called.
class Holder {
 public:
  Handler handler() {
    return [this](const Request& request) -> Response {
      if (request.path == "/hold") return {.body = hold(request)};
      if (request.path != "/hold-stream") return echo_or_file(request);
      return {.stream = [this, &request](const Write& write) { write("begun") && write(hold(request)); }};
    };
  }

  void release() {
    const std::lock_guard lock(mutex_);
    is_released_ = true;
    changed_.notify_all();
  }

  // Wait until one more request is held, and abandoned.
  void await_held() { take(held_); }
  void await_abandoned() { take(abandoned_); }
  int abandoned() const { return abandoned_; }

 private:
  std::string hold(const Request& request) {
    std::unique_lock lock(mutex_);
    ++held_;
    counted_.notify_all();
    if (!changed_.wait(lock, request.abandoned, [this] { return is_released_; })) ++abandoned_;
    counted_.notify_all();
    return "ended";
  }

  void take(std::atomic<int>& count) {
    std::unique_lock lock(mutex_);
    counted_.wait(lock, [&] { return count > 0; });
    --count;
  }

  std::mutex mutex_;
  std::condition_variable_any changed_, counted_;
  std::atomic<int> held_ = 0, abandoned_ = 0;
  bool is_released_ = false;
};

class RunningServer : public Server {
 public:
  explicit RunningServer(ServerOptions options = {}, Handler handler = echo_or_file)
      : Server(std::move(options), std::move(handler)), thread_([this] { run(); }) {}
  ~RunningServer() { stop(); }

  void await_end() { thread_.join(); }

  Descriptor connect(const char* host = "127.0.0.1") const { return connect_to(*this, host); }

  Descriptor begin(std::string_view request) const {
    Descriptor client = connect();
    send_all(client, request);
    return client;
  }

  std::string exchange(std::string_view request) const {
    const Descriptor client = begin(request);
    shutdown(client.number(), SHUT_WR);
    return read_answer(client);
  }

  std::string get(const std::string& path, const std::string& headers = "Host: localhost\r\n") const {
    return exchange("GET " + path + " HTTP/1.1\r\n" + headers + "\r\n");
  }

  std::string post(const std::string& headers, const std::string& body) const {
    return exchange("POST /echo HTTP/1.1\r\nHost: localhost:80\r\n" + headers + "\r\n" + body);
  }

 private:
  std::jthread thread_;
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
      "POST /echo HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\nExpect: 100-Continue\r\n\r\nab"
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
  const RunningServer server({.limits = {.header_bytes = 200, .body_bytes = 4}});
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

TEST(Http, AnswersToAllowedHosts) {
  const RunningServer server({.access = {.hosts = {"Box.test:80", "10.0.0.7"}}}),
      open({.access = {.hosts = {"*"}}});
  for (const std::string host : {"box.test", "BOX.test:8080", "10.0.0.7:1", "localhost"})
    EXPECT_THAT(server.get("/", "Host: " + host + "\r\n"), has_status(200)) << host;
  for (const std::string host : {"a.box.test", "box.test.a.test", "10.0.0.8", "*"}) {
    EXPECT_THAT(server.get("/", "Host: " + host + "\r\n"), has_status(403)) << host;
    EXPECT_THAT(open.get("/", "Host: " + host + "\r\n"), has_status(200)) << host;
  }
}

TEST(Http, AReachableServerAnswersToAddressesButNotToNames) {
  const Guards guards({}, true);
  const auto admit = [&](const std::string& host, const std::string& origin) {
    guards.admit({.headers = {{"host", host}, {"origin", origin}}});
  };
  for (const std::string host : {"192.168.1.5:8080", "[fd00::5]:8080", "localhost"}) {
    EXPECT_NO_THROW(admit(host, "http://" + host));
    EXPECT_THROW(admit(host, "http://192.168.1.6:8080"), HttpError);
  }
  for (const std::string host : {"a.test", "192.168.1.5.a.test", "[a.test]"})
    EXPECT_THROW(admit(host, "http://" + host), HttpError);
}

TEST(Http, IsUsableByTheAddressThatItListensOn) {
  const auto check = [](const char* address, const std::string& host) {
    const RunningServer server({.host = host});
    EXPECT_EQ(server.url(), "http://" + host + ":" + std::to_string(server.port()));
    EXPECT_TRUE(server.is_loopback());
    const Descriptor client = server.connect(address);
    send_all(client, "GET / HTTP/1.0\r\nHost: " + host + "\r\n\r\n");
    EXPECT_THAT(read_answer(client), EndsWith("home"));
  };
  check("127.0.0.2", "127.0.0.2");
  try {
    const Listener probe("::1", 0);
  } catch (const Error& error) {
    GTEST_SKIP() << "this machine has no IPv6 loopback: " << error.what();
  }
  check("::1", "[::1]");
}

TEST(Http, NamesOptionsThatCannotWork) {
  const auto error_with = [](const ServerOptions& options) {
    return test::error_of([&] { const Server server(options, echo_or_file); });
  };
  EXPECT_THAT(error_with({.port = 65536}), HasSubstr("ports go from"));
  EXPECT_THAT(error_with({.access = {.hosts = {"http://a.test"}}}), HasSubstr("not a host name"));
  for (const char* origin : {"a.test", "http://a.test/chat", "http://", "null"})
    EXPECT_THAT(error_with({.access = {.origins = {origin}}}), HasSubstr("not an origin")) << origin;
  for (const char* key : {"key\n", " key", "cl\u00e9"})
    EXPECT_THAT(error_with({.access = {.api_key = key}}), HasSubstr("printable ASCII"));
}

TEST(Http, LetsAllowedOriginsReadAnswersAndRefusals) {
  const RunningServer server(
      {.access = {.origins = {"HTTPS://App.test:443/"}, .api_key = "key"}, .limits = {.body_bytes = 4}});
  const std::string app = "Origin: https://app.test\r\nSec-Fetch-Site: cross-site\r\n";
  const std::string key = "Authorization: Bearer key\r\n";
  const auto readable = HasSubstr("Access-Control-Allow-Origin: https://app.test\r\n");
  const auto unreadable = AllOf(has_status(403), Not(HasSubstr("Access-Control")));
  EXPECT_THAT(server.post(app + key, ""), AllOf(has_status(200), readable));
  EXPECT_THAT(server.post(app, ""), AllOf(has_status(401), readable));
  EXPECT_THAT(server.post(app + key + "Content-Length: 5\r\n", ""), AllOf(has_status(413), readable));
  EXPECT_THAT(server.post("Origin: http://app.test\r\n" + key, ""), unreadable);

  const std::string preflight =
      "OPTIONS /echo HTTP/1.1\r\nHost: localhost\r\nAccess-Control-Request-Method: POST\r\n"
      "Access-Control-Request-Headers: authorization,x-a\r\n";
  EXPECT_THAT(server.exchange(preflight + app + "\r\n"),
              AllOf(has_status(204), readable, HasSubstr("Allow-Headers: authorization,x-a\r\n")));
  EXPECT_THAT(server.exchange(preflight + "Origin: https://app.test.a.test\r\n\r\n"), unreadable);
}

TEST(Http, AsksForTheKeyBeforeTheBody) {
  const RunningServer server({.access = {.api_key = "sesame", .is_public = [](const Request& request) {
                                           return request.path == "/";
                                         }}});
  EXPECT_THAT(server.get("/"), has_status(200));
  for (const std::string right : {"Bearer sesame", "bearer  sesame"})
    EXPECT_THAT(server.post("Authorization: " + right + "\r\n", ""), has_status(200));
  for (const std::string wrong :
       {"", "Bearer", "sesame", "Basic sesame", "Bearer sesam", "Bearer Sesame", "Bearer sesamesesame"})
    EXPECT_THAT(server.post("Authorization: " + wrong + "\r\n", ""), has_status(401)) << wrong;
  EXPECT_THAT(server.post("Content-Length: 9\r\nExpect: 100-continue\r\n", ""),
              AllOf(has_status(401), HasSubstr("WWW-Authenticate: Bearer")));
}

TEST(Http, OneHookWordsEveryRefusal) {
  const RunningServer server({.limits = {.body_bytes = 4}, .refusal = [](const HttpError& error) {
                                return Response{.status = error.status, .body = "worded"};
                              }});
  for (const std::string& answer : {server.get("/", ""), server.get("/none"), server.get("/throw"),
                                    server.exchange("?\r\n\r\n"), server.post("Content-Length: 5\r\n", "")})
    EXPECT_THAT(answer, EndsWith("worded"));
}

TEST(Http, SendsHeadersWithoutLineBreaks) {
  const RunningServer server;
  const std::string head = "POST /header HTTP/1.1\r\nHost: localhost\r\nContent-Length: 3\r\n\r\n";
  EXPECT_THAT(server.exchange(head + "abc"), HasSubstr("\r\nX-Echo: abc\r\n"));
  EXPECT_THAT(server.exchange(head + "a\nc"), AllOf(has_status(500), Not(HasSubstr("X-Echo"))));
}

TEST(Http, StreamsInChunksAndKeepsTheConnection) {
  const RunningServer server;
  const std::string chunks = "Transfer-Encoding: chunked\r\n\r\n3\r\none\r\n10\r\nand sixteen more\r\n";
  EXPECT_THAT(server.exchange(request_for("/stream") + request_for("/")),
              AllOf(HasSubstr(chunks + "0\r\n\r\nHTTP/1.1 200"), EndsWith("home")));
  EXPECT_THAT(server.exchange("GET /stream HTTP/1.0\r\nHost: localhost\r\n\r\n"),
              AllOf(Not(HasSubstr("Content-Length")), EndsWith("close\r\n\r\noneand sixteen more")));
  EXPECT_THAT(server.exchange("POST /stream HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n\r\n!"),
              EndsWith(chunks));
}

TEST(Http, TellsTheHandlerThatItsClientLeft) {
  Holder holder;
  const RunningServer server({}, holder.handler());
  for (const char* path : {"/hold", "/hold-stream"}) {
    {
      const Descriptor client = server.begin(request_for(path));
      holder.await_held();
      send_all(client, request_for("/"));  // More bytes are no departure.
      EXPECT_THAT(server.get("/"), has_status(200));
      EXPECT_EQ(holder.abandoned(), 0);
    }
    holder.await_abandoned();
  }
}

TEST(Http, DropsSilentClientsAndSlowSenders) {
  const RunningServer impatient({.limits = {.patience = std::chrono::milliseconds(1)}});
  EXPECT_EQ(read_answer(impatient.connect()), "");

  const RunningServer server({.limits = {.idle = std::chrono::milliseconds(1)}});
  EXPECT_THAT(read_answer(server.begin(request_for("/"))), EndsWith("home"));

  // The bytes wait in the listener's queue, so that they are there however soon the server looks.
  Server late({.limits = {.patience = std::chrono::milliseconds(20)}}, echo_or_file);
  const Descriptor client = connect_to(late);
  send_all(client, "POST /echo HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\na");
  const std::jthread thread([&] { late.run(); });
  EXPECT_THAT(read_answer(client), AllOf(has_status(400), HasSubstr("limit of 0.02 seconds")));
  late.stop();
}

TEST(Http, DropsAClientThatStopsReading) {
  std::promise<bool> was_abandoned;
  const RunningServer server({.limits = {.patience = std::chrono::seconds(1)}}, [&](const Request& request) {
    return Response{.stream = [&](const Write& write) {
      for (const std::string piece(1 << 16, 'x'); write(piece);) continue;
      was_abandoned.set_value(request.abandoned.stop_requested());
    }};
  });
  const Descriptor client = server.begin(request_for("/"));
  EXPECT_TRUE(was_abandoned.get_future().get());
}

TEST(Http, IdleConnectionsGiveWayToNewOnesAndBusyOnesDoNot) {
  Holder holder;
  const RunningServer server({.limits = {.connections = 3, .patience = std::chrono::hours(1)}},
                             holder.handler());
  std::vector<Descriptor> busy;
  const auto add_busy = [&] {
    busy.push_back(server.begin(request_for("/hold")));
    holder.await_held();
  };
  add_busy();
  const Descriptor older = server.connect(), newer = server.connect();
  add_busy();
  EXPECT_EQ(read_answer(older), "");
  send_all(newer, request_for("/hold"));
  holder.await_held();
  EXPECT_THAT(read_answer(server.connect()), AllOf(has_status(503), HasSubstr("limit is 3 connections")));
  holder.release();
  for (const Descriptor& client : busy) EXPECT_THAT(read_answer(client, "ended"), has_status(200));
}

TEST(Http, ServesHundredsOfClientsAtOnce) {
  Holder holder;
  const RunningServer server({}, holder.handler());
  std::vector<Descriptor> clients;
  for (int i = 0; i < 200; ++i) {
    clients.push_back(server.begin(request_for("/hold")));
    holder.await_held();
  }
  holder.release();
  for (const Descriptor& client : clients) EXPECT_THAT(read_answer(client, "ended"), has_status(200));
}

TEST(Http, ASignalDrains) {
  Holder holder;
  RunningServer server({.limits = {.patience = std::chrono::hours(1), .drain = std::chrono::hours(1)}},
                       holder.handler());
  const DrainOnSignal drain_on_signal(server);
  const Descriptor idle = server.connect(), plain = server.begin(request_for("/hold"));
  const Descriptor streamed = server.begin(request_for("/hold-stream"));
  for (int i = 0; i < 2; ++i) holder.await_held();

  std::raise(SIGTERM);
  EXPECT_EQ(read_answer(idle), "");
  EXPECT_LT(server.connect().number(), 0);
  holder.release();
  EXPECT_THAT(read_answer(plain), EndsWith("ended"));
  EXPECT_THAT(read_answer(streamed), EndsWith("ended\r\n0\r\n\r\n"));
  shutdown(plain.number(), SHUT_WR);
  server.await_end();
  EXPECT_EQ(holder.abandoned(), 0);
}

TEST(Http, ASecondSignalOrTheDeadlineEndsADrain) {
  for (const int signals : {1, 2}) {
    Holder holder;
    const auto limit = signals == 1 ? std::chrono::milliseconds(1) : std::chrono::hours(1);
    RunningServer server({.limits = {.drain = limit}}, holder.handler());
    const DrainOnSignal drain_on_signal(server);
    const Descriptor client = server.begin(request_for("/hold"));
    holder.await_held();
    for (int i = 0; i < signals; ++i) std::raise(SIGINT);
    server.await_end();
    holder.await_abandoned();
    EXPECT_EQ(read_answer(client), "");
  }
}

TEST(Http, NamesAPortThatIsTaken) {
  const RunningServer server;
  EXPECT_THAT(test::error_of([&] { const Server second({.port = server.port()}, echo_or_file); }),
              HasSubstr("cannot listen on 127.0.0.1:" + std::to_string(server.port())));
}

}  // namespace
}  // namespace rondo::server
