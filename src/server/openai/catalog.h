#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "generate/model_files.h"
#include "generate/text_framer.h"
#include "server/openai/options.h"
#include "text/chat_template.h"
#include "text/grammar/grammar.h"
#include "text/reply/reply.h"

namespace rondo::server::openai {

enum class ModelKind : uint8_t { Decoder, EncoderDecoder, Embedder, Reranker };

struct ChatFormat {
  // Throws if the template is malformed.
  ChatFormat(std::string template_source, const Tokenizer& tokenizer);

  bool mentions(std::string_view word) const { return source.find(word) != std::string::npos; }

  std::string source;
  ChatTemplate prompt;
  ReplyFormat reply;
  // The template has no tools in a known form, so plain_tools.h teaches the model Hermes's.
  bool has_plain_tools = false;
};

// What connection threads need of a model. None of it is on a device.
struct ModelText {
  Tokenizer tokenizer;
  int64_t vocabulary = 0;  // The number of logits.
  Sampling sampling;
  std::vector<int32_t> end_tokens;
  std::unique_ptr<GrammarCompiler> grammars;  // Null for a model that does not generate.
  std::optional<ChatFormat> chat;
  std::string chat_problem;          // Why there is no `chat`.
  std::optional<TextFramer> framer;  // For a model that embeds or ranks.
};

// A model or an adapter that requests may name. Safe to share between threads.
class ServedModel {
 public:
  // Checks the files, and reads no weights.
  ServedModel(const ListedModel& listed, const ServedModel* base);

  const std::string& id() const { return id_; }
  const std::string& path() const { return path_; }
  bool is_adapter() const { return base_ != nullptr; }
  // The model that an adapter is for, or else this one.
  const ServedModel& base() const { return is_adapter() ? *base_ : *this; }
  ModelKind kind() const { return kind_; }
  bool generates() const { return kind_ == ModelKind::Decoder || kind_ == ModelKind::EncoderDecoder; }
  // "chat", "completion", "embedding" or "rerank".
  std::string_view task() const;
  int64_t weight_bytes() const { return weight_bytes_; }  // As sized in its files.

  // Read when first needed.
  const ModelText& text() const;

 private:
  std::string id_, path_;
  const ServedModel* base_;
  ModelKind kind_ = ModelKind::Decoder;
  int64_t weight_bytes_ = 0;
  std::optional<std::string> template_source_;
  mutable std::mutex mutex_;
  mutable std::optional<ModelText> text_;
};

// The models that the operator listed. Requests can reach no others.
class Catalog {
 public:
  explicit Catalog(std::span<const ListedModel> listed);

  const std::deque<ServedModel>& models() const { return models_; }
  // Throws ApiError if there is none.
  const ServedModel& find(std::string_view id) const;
  int64_t created() const { return created_; }  // In Unix time.

 private:
  const ServedModel* search(std::string_view id) const;

  std::deque<ServedModel> models_;
  int64_t created_;
};

}  // namespace rondo::server::openai
