// POST /tokenize and /detokenize, as llama-server has them. Neither loads any weights.

#include <fmt/core.h>

#include "server/openai/errors.h"
#include "server/openai/json_output.h"
#include "server/openai/parameters.h"
#include "server/openai/routes.h"
#include "server/openai/unsupported.h"
#include "text/utf8.h"

namespace rondo::server::openai {

Response tokenize(Service& service, const Request& request, Fields& parameters) {
  const auto turn = service.turn_to_tokenize(request);
  const ServedModel& model = take_model(parameters, service.catalog);
  const std::array text = {TextPiece{.text = std::string(parameters.require("content").string()),
                                     .trusted = parameters.flag("parse_special", true)}};
  const bool add_special = parameters.flag("add_special");
  const bool with_pieces = parameters.flag("with_pieces");
  refuse_unsupported(parameters);

  const Tokenizer& tokenizer = model.text().tokenizer;
  const std::vector<int32_t> tokens = blaming("content", [&] {
    if (!add_special) return tokenizer.encode(text);
    return model.kind() == ModelKind::Decoder ? tokenizer.encode_prompt(text)
                                              : tokenizer.frame(tokenizer.encode(text)).tokens;
  });
  std::string items;
  for (const int32_t token : tokens) {
    const std::string_view piece = tokenizer.bytes(token);
    append_item(items, with_pieces
                           ? fmt::format(R"({{"id":{},"piece":{}}})", token,
                                         utf8::is_valid(piece) ? json_string(piece) : json_bytes(piece))
                           : std::to_string(token));
  }
  return json_response(fmt::format(R"({{"tokens":[{}]}})", items));
}

Response detokenize(Service& service, const Request& /*request*/, Fields& parameters) {
  const ModelText& text = take_model(parameters, service.catalog).text();
  const std::vector<int32_t> tokens = parameters.require("tokens").tokens(text.vocabulary);
  refuse_unsupported(parameters);
  return json_response(fmt::format(R"({{"content":{}}})", json_string(text.tokenizer.decode(tokens))));
}

}  // namespace rondo::server::openai
