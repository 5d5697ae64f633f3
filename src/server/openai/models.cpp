// GET /v1/models and /v1/models/ID.

#include <fmt/core.h>

#include "server/openai/json_output.h"
#include "server/openai/routes.h"
#include "text/encodings.h"

namespace rondo::server::openai {
namespace {

// `parent` and `max_model_len` are vLLM's names.
std::string model_json(const Service& service, const ServedModel& model) {
  const std::optional<ModelState> state = service.metrics.state(model);
  return fmt::format(R"({{"id":{},"object":"model","created":{},"owned_by":"rondo","task":"{}","parent":{},)"
                     R"("loaded":{},"max_model_len":{}}})",
                     json_string(model.id()), service.catalog.created(), model.task(),
                     model.is_adapter() ? json_string(model.base().id()) : "null", state.has_value(),
                     state ? std::to_string(state->context) : "null");
}

}  // namespace

Response list_models(const Service& service) {
  std::string items;
  for (const ServedModel& model : service.catalog.models()) append_item(items, model_json(service, model));
  return json_response(fmt::format(R"({{"object":"list","data":[{}]}})", items));
}

Response show_model(const Service& service, std::string_view id) {
  return json_response(model_json(service, service.catalog.find(percent_decoded(id))));
}

}  // namespace rondo::server::openai
