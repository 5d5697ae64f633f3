#pragma once

#include <functional>
#include <string>

#include "server/http/server.h"
#include "server/openai/catalog.h"
#include "server/openai/options.h"

namespace rondo::server::openai {

// Serves until SIGINT or SIGTERM, and then until the requests in progress are answered. The calling thread
// owns the devices. `on_ready` gets the server's URL once the first model is loaded.
void serve(const Catalog& catalog, const ServingOptions& serving, ServerOptions http,
           const std::function<void(const std::string& url)>& on_ready);

}  // namespace rondo::server::openai
