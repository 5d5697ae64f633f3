// POST /v1/embeddings.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "server/openai/encoding.h"
#include "server/openai/json_output.h"
#include "server/openai/limits.h"
#include "server/openai/parameters.h"
#include "server/openai/routes.h"
#include "server/openai/unsupported.h"
#include "text/encodings.h"

namespace rondo::server::openai {
namespace {

// As OpenAI's, an embedding that is cut short gets a length of one.
std::vector<float> first_dimensions(std::span<const float> row, int64_t dimensions) {
  std::vector<float> kept(row.begin(), row.begin() + dimensions);
  const double length = std::sqrt(std::inner_product(kept.begin(), kept.end(), kept.begin(), 0.0));
  if (kept.size() == row.size() || length == 0) return kept;
  for (float& value : kept) value = static_cast<float>(value / length);
  return kept;
}

}  // namespace

Response embeddings(Service& service, const Request& request, Fields& parameters) {
  const ServedModel& model = take_model(parameters, service.catalog, {"embedding"});
  const std::vector<Field> inputs = texts_or_tokens(parameters.require("input"), kMaxTexts);
  std::vector<std::string> texts;
  std::vector<std::vector<int32_t>> tokens;
  for (const Field& input : inputs) {
    if (inputs[0].is_string()) {
      texts.emplace_back(input.string());
    } else {
      tokens.push_back(input.tokens(model.text().vocabulary));
    }
  }
  const std::optional<Field> format = parameters.take("encoding_format");
  const bool as_base64 = format && format->one_of({"float", "base64"}) == "base64";
  const std::optional<Field> asked_dimensions = parameters.take("dimensions");
  const bool truncate = parameters.flag("truncate");
  refuse_unsupported(parameters);

  int64_t dimensions = 0;
  const auto tokenize = [&](const TextFramer& framer) {
    return tokens.empty() ? framer.frame(texts, truncate) : framer.frame(tokens, truncate);
  };
  const auto choose_dimensions = [&](const TextEncoder& encoder) {
    dimensions = asked_dimensions ? asked_dimensions->integer(1, encoder.width()) : encoder.width();
  };
  const Embeddings results = run_encoder(service, request, model, {"input", tokenize, choose_dimensions});
  std::string items;
  for (int64_t i = 0; i < results.rows(); ++i) {
    const std::vector<float> row = first_dimensions(results.row(i), dimensions);
    append_item(items, fmt::format(R"({{"object":"embedding","index":{},"embedding":{}}})", i,
                                   as_base64 ? '"' + encode_base64(std::as_bytes(std::span(row))) + '"'
                                             : fmt::format("[{}]", fmt::join(row, ","))));
  }
  return json_response(fmt::format(R"({{"object":"list","data":[{}],"model":{},"usage":{}}})", items,
                                   json_string(model.id()), encoder_usage_json(results)));
}

}  // namespace rondo::server::openai
