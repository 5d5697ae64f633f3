#pragma once

#include <mutex>
#include <utility>

#include "server/openai/catalog.h"
#include "server/openai/errors.h"
#include "server/openai/limits.h"
#include "server/openai/mailbox.h"
#include "server/openai/metrics.h"
#include "server/openai/options.h"
#include "server/openai/scheduler.h"

namespace rondo::server::openai {

// All that the routes share.
struct Service {
  Service(const Catalog& models, ServingOptions serving)
      : options(std::move(serving)),
        catalog(models),
        metrics(catalog),
        scheduler(catalog, options, metrics) {}

  // The body that tells a client of `error`. The operator hears of those that are not the client's fault.
  std::string report(const HttpError& error) const {
    if (error.status == 500) options.log(std::string("A request failed: ") + error.what());
    return error_json(error);
  }

  // Tokenizing can take 40 times a text's size in memory, and every connection's thread may do it.
  [[nodiscard]] std::unique_lock<std::mutex> turn_to_tokenize(const Request& request) {
    return request.body.size() > kLargeBodyBytes ? std::unique_lock(large_body)
                                                 : std::unique_lock<std::mutex>();
  }

  const ServingOptions options;
  const Catalog& catalog;
  std::mutex large_body;
  Metrics metrics;
  Courier courier;
  Scheduler scheduler;
};

}  // namespace rondo::server::openai
