#include "server/openai/catalog.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "base/fail.h"
#include "base/files.h"
#include "models/encoders/bert.h"
#include "server/openai/errors.h"
#include "server/openai/json_input.h"
#include "server/openai/plain_tools.h"
#include "text/utf8.h"

namespace rondo::server::openai {
namespace {

template <typename Tensors>
int64_t stored_bytes(const Tensors& tensors) {
  int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) bytes += std::ssize(tensor.bytes);
  return bytes;
}

ModelText text_with(Tokenizer tokenizer, int64_t vocabulary, GenerationDefaults defaults) {
  defaults.end_tokens.insert(defaults.end_tokens.end(), tokenizer.end_tokens().begin(),
                             tokenizer.end_tokens().end());
  return {.tokenizer = std::move(tokenizer),
          .vocabulary = vocabulary,
          .sampling = std::move(defaults.sampling),
          .end_tokens = std::move(defaults.end_tokens),
          .chat_problem = "has no chat template"};
}

ModelText read_encoder_text(const std::string& path, bool generates) {
  const encoders::Files files(path);
  const Tokenizer tokenizer = read_tokenizer(path, files.gguf());
  if (generates)
    return text_with(tokenizer, tokenizer.size(),
                     read_generation_defaults(path, files.gguf(), tokenizer.size()));
  ModelText text = text_with(tokenizer, tokenizer.size(), {});
  text.framer.emplace(files, tokenizer);
  return text;
}

ModelText read_decoder_text(const std::string& path, const std::optional<std::string>& template_source) {
  const Checkpoint checkpoint(path);
  ModelText text = text_with(read_tokenizer(checkpoint), checkpoint.config().vocabulary,
                             read_generation_defaults(checkpoint));
  if (!template_source) return text;
  try {
    text.chat.emplace(*template_source, text.tokenizer);
  } catch (const Error& error) {
    text.chat_problem = fmt::format("has a broken chat template ({})", error.what());
  }
  return text;
}

}  // namespace

ChatFormat::ChatFormat(std::string template_source, const Tokenizer& tokenizer)
    : source(std::move(template_source)),
      prompt(source),
      reply(source, tokenizer),
      has_plain_tools(!reply.has_tools() && !reply.has_channels()) {
  if (has_plain_tools) reply = plain_tools_format(tokenizer, mentions("think>"));
}

ServedModel::ServedModel(const ListedModel& listed, const ServedModel* base)
    : id_(listed.id), path_(listed.path), base_(base) {
  if (is_adapter()) {
    if (base->kind() != ModelKind::Decoder || base->is_adapter())
      fail("the adapter '{}' is for '{}', which takes none", id_, base->id());
    if (!is_file(path_) && !is_directory(path_)) fail("{}: no such adapter", path_);
    return;
  }
  const std::string architecture = encoders::architecture_of(path_);
  if (architecture == "t5" || encoders::is_bert(architecture)) {
    const encoders::Files files(path_);
    kind_ = architecture == "t5"              ? ModelKind::EncoderDecoder
            : encoders::has_classifier(files) ? ModelKind::Reranker
                                              : ModelKind::Embedder;
    weight_bytes_ = stored_bytes(files.tensors());
  } else {
    const Checkpoint checkpoint(path_);
    weight_bytes_ = stored_bytes(checkpoint.tensors());
    template_source_ = read_chat_template(checkpoint);
  }
}

std::string_view ServedModel::task() const {
  if (!generates()) return kind_ == ModelKind::Embedder ? "embedding" : "rerank";
  return base().template_source_ ? "chat" : "completion";
}

const ModelText& ServedModel::text() const {
  if (is_adapter()) return base().text();
  const std::scoped_lock lock(mutex_);
  if (text_) return *text_;
  try {
    text_.emplace(kind_ == ModelKind::Decoder ? read_decoder_text(path_, template_source_)
                                              : read_encoder_text(path_, generates()));
  } catch (const Error& error) {
    fail("the model '{}' could not be loaded: {}", id_, error.what());
  }
  if (generates())
    text_->grammars =
        std::make_unique<GrammarCompiler>(text_->tokenizer, text_->vocabulary, text_->end_tokens);
  return *text_;
}

Catalog::Catalog(std::span<const ListedModel> listed) : created_(std::time(nullptr)) {
  for (const ListedModel& model : listed) {
    if (model.id.empty()) fail("{}: the name is empty", model.path);
    utf8::require_valid(model.id, "a model's name");
    if (search(model.id) != nullptr)
      fail("two models are called '{}'; give one another name, as in NAME={}", model.id, model.path);
    const ServedModel* base = search(model.base);
    if (base == nullptr && !model.base.empty())
      fail("the adapter '{}' is for '{}', which is not among the models", model.id, model.base);
    models_.emplace_back(model, base);
  }
}

const ServedModel* Catalog::search(std::string_view id) const {
  const auto found = std::ranges::find(models_, id, &ServedModel::id);
  return found == models_.end() ? nullptr : &*found;
}

const ServedModel& Catalog::find(std::string_view id) const {
  if (const ServedModel* model = search(id)) return *model;
  std::string ids;
  for (const ServedModel& model : models_) ids += (ids.empty() ? "" : ", ") + model.id();
  throw ApiError(404, fmt::format("the model {} is not served here; these are: {}", excerpt(id), ids),
                 "model", "model_not_found");
}

}  // namespace rondo::server::openai
