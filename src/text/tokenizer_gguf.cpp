// Reads a tokenizer from the tokenizer.ggml.* keys of a GGUF file.

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"
#include "io/gguf.h"
#include "text/tokenizer.h"
#include "text/tokenizer_parts.h"

namespace rondo {
namespace {

constexpr std::string_view kLlama3Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekkenPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// GGUF keeps only a name for all that precedes byte-level BPE.
struct Family {
  std::array<std::string_view, 4> names;
  std::string_view pattern;
  bool isolates_digits = false;
  bool nfc = false;
  bool ignore_merges = false;
  bool wants_bos = false;  // Unless the file says.
};

constexpr auto kFamilies = std::to_array<Family>({
    {.names = {"gpt-2", "phi-2"}, .pattern = kGpt2Pattern},
    {.names = {"smollm", "starcoder", "refact"}, .pattern = kGpt2Pattern, .isolates_digits = true},
    {.names = {"llama-bpe", "llama3", "llama-v3", "lfm2"},
     .pattern = kLlama3Pattern,
     .ignore_merges = true,
     .wants_bos = true},
    {.names = {"smaug-bpe", "dbrx"}, .pattern = kLlama3Pattern},
    {.names = {"qwen2", "deepseek-r1-qwen"}, .pattern = kQwen2Pattern, .nfc = true},
    {.names = {"tekken"}, .pattern = kTekkenPattern, .ignore_merges = true, .wants_bos = true},
});

// The values of tokenizer.ggml.token_type that are not ordinary tokens. Byte tokens are known by name.
constexpr int64_t kUnknownType = 2;
constexpr int64_t kControlType = 3;
constexpr int64_t kUserDefinedType = 4;
constexpr int64_t kUnusedType = 5;

class Reader {
 public:
  explicit Reader(const io::Gguf& file) : file_(file) {}

  TokenizerParts read() && {
    if (find("model") == nullptr) fail("the file holds no tokenizer");
    const std::string_view model = at("model").string();
    if (model == "gpt2") {
      read_byte_level();
    } else if (model == "llama") {
      read_sentencepiece();
    } else {
      fail("the tokenizer model '{}' is not supported; 'gpt2' and 'llama' are", model);
    }
    read_special_ids();
    read_token_types();
    return std::move(parts_);
  }

 private:
  static std::string key(std::string_view name) { return fmt::format("tokenizer.ggml.{}", name); }
  const io::GgufValue* find(std::string_view name) const { return file_.find(key(name)); }
  const io::GgufValue& at(std::string_view name) const { return file_.at(key(name)); }

  bool flag(std::string_view name, bool otherwise) const {
    const io::GgufValue* value = find(name);
    return value != nullptr ? value->boolean() : otherwise;
  }

  std::optional<int32_t> token_id(std::string_view name, const Vocabulary& vocabulary) const {
    const io::GgufValue* value = find(name);
    if (value == nullptr) return std::nullopt;
    const int64_t id = value->integer();
    if (id == -1 || id == UINT32_MAX) return std::nullopt;  // How some converters write "none".
    if (!vocabulary.contains(id)) fail("{} is {}, but there are {} tokens", key(name), id, vocabulary.size());
    return id;
  }

  const Family& family() const {
    const io::GgufValue* value = find("pre");
    if (value == nullptr || value->string().empty()) {
      fail("{} is missing, so how to split text is unknown; convert the model again", key("pre"));
    }
    for (const Family& known : kFamilies) {
      if (std::ranges::count(known.names, value->string()) > 0) return known;
    }
    fail("the pre-tokenizer '{}' ({}) is not supported", value->string(), key("pre"));
  }

  void read_byte_level() {
    const Family& known = family();
    parts_.spelling = Spelling::ByteLevel;
    parts_.wants_bos = known.wants_bos;
    if (known.nfc) parts_.normalizer.steps.emplace_back(Normalizer::Nfc{});
    if (known.isolates_digits)
      parts_.pre_tokenizer.steps.emplace_back(PreTokenizer::Split{Regex(R"(\p{N})")});
    parts_.pre_tokenizer.steps.emplace_back(PreTokenizer::Split{Regex(known.pattern)});

    parts_.model = Bpe(Vocabulary(at("tokens").strings()), {.ignore_merges = known.ignore_merges});
    const std::vector<std::string_view> merges = at("merges").strings();
    parts_.model.reserve_merges(merges.size());
    for (const std::string_view merge : merges) parts_.model.add_merge(merge);
  }

  void read_sentencepiece() {
    parts_.spelling = Spelling::SentencePiece;
    parts_.wants_bos = true;
    parts_.strips_leading_space = flag("add_space_prefix", true);
    const std::string metaspace(kMetaspace);
    if (parts_.strips_leading_space) parts_.normalizer.steps.emplace_back(Normalizer::Prepend{metaspace});
    parts_.normalizer.steps.emplace_back(Normalizer::Replace{Regex::literal(" "), metaspace});

    Vocabulary vocabulary(at("tokens").strings());
    std::optional<int32_t> unknown = token_id("unknown_token_id", vocabulary);
    if (!unknown) unknown = vocabulary.find("<unk>");
    parts_.bos = vocabulary.find("<s>");
    parts_.eos = vocabulary.find("</s>");
    parts_.model =
        Bpe(std::move(vocabulary), {.byte_fallback = true, .unknown = unknown, .fuse_unknown = true});
    parts_.model.set_scores(at("scores").numbers());
  }

  void read_special_ids() {
    const Vocabulary& vocabulary = parts_.model.vocabulary();
    parts_.wants_bos = flag("add_bos_token", parts_.wants_bos);
    if (const auto id = token_id("bos_token_id", vocabulary)) parts_.bos = id;
    if (const auto id = token_id("eos_token_id", vocabulary)) parts_.eos = id;
    for (const std::string_view name : {"eot_token_id", "eom_token_id"}) {
      if (const auto id = token_id(name, vocabulary)) parts_.end_tokens.push_back(*id);
    }
  }

  // Old converters left a fine-tuned model's markers typed as ordinary tokens.
  bool is_untyped_marker(int32_t id) const {
    const bool named = id == parts_.bos || id == parts_.eos || std::ranges::count(parts_.end_tokens, id) > 0;
    return named && parts_.model.vocabulary().spelling(id).starts_with('<');
  }

  void read_token_types() {
    Vocabulary& vocabulary = parts_.model.vocabulary();
    const io::GgufValue* value = find("token_type");
    const std::vector<int64_t> types =
        value != nullptr ? value->integers() : std::vector<int64_t>(vocabulary.size());
    if (std::ssize(types) != vocabulary.size()) {
      fail("there are {} token types for {} tokens", types.size(), vocabulary.size());
    }
    for (int32_t id = 0; id < vocabulary.size(); ++id) {
      const bool control = types[id] == kControlType || types[id] == kUnknownType || is_untyped_marker(id);
      if (control || types[id] == kUserDefinedType) {
        parts_.added_tokens.push_back(
            {.id = id, .content = std::string(vocabulary.spelling(id)), .control = control});
        // SentencePiece's own, such as runs of ▁, also arise by merging.
        if (parts_.spelling == Spelling::ByteLevel) vocabulary.set_kind(id, TokenKind::Added);
      } else if (types[id] == kUnusedType) {
        vocabulary.set_kind(id, TokenKind::Unused);
      }
    }
  }

  const io::Gguf& file_;
  TokenizerParts parts_;
};

}  // namespace

Tokenizer Tokenizer::from_gguf(const io::Gguf& file) {
  try {
    return Tokenizer(Reader(file).read());
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(file.path())) throw;
    fail("{}: {}", file.path(), error.what());
  }
}

}  // namespace rondo
