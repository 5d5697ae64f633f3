#include "server/openai/serve.h"

#include <future>
#include <utility>

#include "server/desktop.h"
#include "server/openai/errors.h"
#include "server/openai/json_output.h"
#include "server/openai/limits.h"
#include "server/openai/routes.h"

namespace rondo::server::openai {

void serve(const Catalog& catalog, const ServingOptions& serving, ServerOptions http,
           const std::function<void(const std::string& url)>& on_ready) {
  Service service(catalog, serving);
  const bool has_key = !http.access.api_key.empty();
  http.limits.body_bytes = kMaxBodyBytes;
  http.access.is_public = is_public;
  http.refusal = [&](const HttpError& error) {
    service.metrics.count_response(error.status);
    // Only the guards answer 403, and they know no command line.
    const HttpError hinted(403, std::string(error.what()) + "; see --allow-host and --allow-origin");
    Response response = json_response(service.report(error.status == 403 ? hinted : error), error.status);
    if (error.status == 429 || error.status == 503) response.headers.emplace_back("Retry-After", "1");
    return response;
  };
  Server server(std::move(http), [&](const Request& request) {
    Response response = route(service, request);
    service.metrics.count_response(response.status);
    return response;
  });
  if (!server.is_loopback() && !has_key)
    serving.log("Warning: whoever can reach this address can use the server, since it has no --api-key");
  const DrainOnSignal drain_on_signal(server);

  auto listening = std::async(std::launch::async, [&] {
    const std::shared_ptr<void> at_end(nullptr, [&](void* /*nothing*/) { service.scheduler.stop(); });
    server.run();
  });
  try {
    service.scheduler.run([&] { on_ready(server.url()); });
  } catch (...) {
    server.stop();
    throw;
  }
  listening.get();
}

}  // namespace rondo::server::openai
