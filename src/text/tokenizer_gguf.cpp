// Reads a tokenizer from the tokenizer.ggml.* keys of a GGUF file.

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/strings.h"
#include "io/gguf.h"
#include "text/end_markers.h"
#include "text/gguf_names.h"
#include "text/tokenizer.h"
#include "text/tokenizer_parts.h"

namespace rondo {
namespace {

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
    } else if (model == "bert") {
      read_wordpiece();
    } else if (model == "t5") {
      read_unigram();
    } else {
      fail("the tokenizer model '{}' is not supported; these are: gpt2, llama, bert, t5", model);
    }
    read_special_ids();
    read_token_types();
    if (model == "llama" && is_phi3()) strip_after_phi3_markers();
    read_framing(model == "bert", model == "t5");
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

  // BitNet 2B's files give no name for their split, but their vocabulary is Llama 3's.
  std::string_view family_name(const Vocabulary& vocabulary) const {
    constexpr int32_t kLlama3Bos = 128'000;
    const io::GgufValue* value = find("pre");
    if (value != nullptr && !value->string().empty()) return value->string();
    if (vocabulary.find("<|begin_of_text|>") == kLlama3Bos) return "llama-bpe";
    fail("{} is missing, so how to split text is unknown; convert the model again", key("pre"));
  }

  // The id under a key, or else that of a spelling.
  int32_t required_id(std::string_view name, std::string_view spelling, const Vocabulary& vocabulary) const {
    if (const auto id = token_id(name, vocabulary)) return *id;
    if (const auto id = vocabulary.find(spelling)) return *id;
    fail("{} is missing, and no token is spelled {}", key(name), spelling);
  }

  void read_byte_level() {
    Vocabulary vocabulary(at("tokens").strings());
    const GgufFamily& known = gguf_family(family_name(vocabulary));
    parts_.spelling = Spelling::ByteLevel;
    parts_.wants_bos = known.wants_bos;
    if (known.nfc) parts_.normalizer.steps.emplace_back(Normalizer::Unicode{});
    for (const std::string_view pattern : known.patterns) {
      if (!pattern.empty()) parts_.pre_tokenizer.steps.emplace_back(PreTokenizer::Split{Regex(pattern)});
    }

    Bpe& model =
        parts_.model.emplace<Bpe>(std::move(vocabulary), Bpe::Options{.ignore_merges = known.ignore_merges});
    const std::vector<std::string_view> merges = at("merges").strings();
    model.reserve_merges(merges.size());
    for (const std::string_view merge : merges) model.add_merge(merge);
  }

  void mark_spaces() {
    parts_.strips_leading_space = flag("add_space_prefix", true);
    const std::string metaspace(kMetaspace);
    if (parts_.strips_leading_space) parts_.normalizer.steps.emplace_back(Normalizer::Prepend{metaspace});
    parts_.normalizer.steps.emplace_back(Normalizer::Replace{Regex::literal(" "), metaspace});
  }

  void read_sentencepiece() {
    parts_.wants_bos = true;
    mark_spaces();
    Vocabulary vocabulary(at("tokens").strings());
    std::optional<int32_t> unknown = token_id("unknown_token_id", vocabulary);
    if (!unknown) unknown = vocabulary.find("<unk>");
    parts_.bos = vocabulary.find("<s>");
    parts_.eos = vocabulary.find("</s>");
    const Bpe::Options options = {.byte_fallback = true, .unknown = unknown, .fuse_unknown = true};
    parts_.model.emplace<Bpe>(std::move(vocabulary), options).set_scores(at("scores").numbers());
  }

  void read_wordpiece() {
    const bool lowercases = flag("normalizer.lowercase", true);
    parts_.normalizer.add_bert({}, flag("normalizer.strip_accents", lowercases), lowercases);
    parts_.pre_tokenizer.steps.emplace_back(PreTokenizer::bert());
    parts_.strips_leading_space = true;
    parts_.wants_bos = true;

    Vocabulary vocabulary(at("tokens").strings());
    parts_.bos = vocabulary.find("[CLS]");
    if (const auto id = token_id("cls_token_id", vocabulary)) parts_.bos = id;
    const WordPiece::Options options = {.unknown = required_id("unknown_token_id", "[UNK]", vocabulary),
                                        .first_prefix = kMetaspace};
    parts_.model.emplace<WordPiece>(std::move(vocabulary), options);
  }

  void read_unigram() {
    auto& steps = parts_.normalizer.steps;
    if (flag("normalizer.nfc", false)) steps.emplace_back(Normalizer::Unicode{});
    if (const io::GgufValue* value = find("precompiled_charsmap")) {
      const std::vector<int64_t> bytes = value->integers();
      steps.emplace_back(Normalizer::Precompiled{CharacterMap(std::string(bytes.begin(), bytes.end()))});
    }
    if (flag("remove_extra_whitespaces", false)) {
      steps.emplace_back(Normalizer::Replace{Regex(" {2,}"), " "});
      steps.emplace_back(Normalizer::Replace{Regex(R"(\A | \z)"), ""});
    }
    mark_spaces();

    Vocabulary vocabulary(at("tokens").strings());
    parts_.eos = vocabulary.find("</s>");
    const std::vector<float> scores = at("scores").numbers();
    const Unigram::Options options = {.unknown = required_id("unknown_token_id", "<unk>", vocabulary),
                                      .byte_fallback = true};
    parts_.model.emplace<Unigram>(std::move(vocabulary), std::vector<double>(scores.begin(), scores.end()),
                                  options);
  }

  void read_framing(bool is_wordpiece, bool is_unigram) {
    const bool ends = parts_.eos && flag("add_eos_token", is_unigram);
    if (is_wordpiece) {
      if (!parts_.bos) fail("{} is missing, and no token is spelled [CLS]", key("bos_token_id"));
      // The format spells this key so.
      parts_.framing =
          Framing::bert(*parts_.bos, required_id("seperator_token_id", "[SEP]", parts_.vocabulary()));
    } else if (ends) {
      parts_.framing = parts_.wants_bos && parts_.bos ? Framing::roberta(*parts_.bos, *parts_.eos)
                                                      : Framing::t5(*parts_.eos);
    }
  }

  bool is_phi3() const {
    const io::GgufValue* value = file_.find("general.name");
    const std::string name = ascii_lower(value != nullptr ? value->string() : "");
    return name.find("phi-3") != std::string::npos || name.find("phi3") != std::string::npos;
  }

  // Phi-3's markers swallow the white space after them. GGUF has no key for that.
  void strip_after_phi3_markers() {
    for (AddedToken& token : parts_.added_tokens)
      token.rstrip = token.content != "<unk>" && token.content != "<s>" && token.content != "<|endoftext|>";
  }

  void read_special_ids() {
    const Vocabulary& vocabulary = parts_.vocabulary();
    parts_.wants_bos = flag("add_bos_token", parts_.wants_bos);
    if (const auto id = token_id("bos_token_id", vocabulary)) parts_.bos = id;
    if (const auto id = token_id("eos_token_id", vocabulary)) parts_.eos = id;
    for (const std::string_view name : {"eot_token_id", "eom_token_id"}) {
      if (const auto id = token_id(name, vocabulary)) parts_.end_tokens.push_back(*id);
    }
  }

  // Some converters leave a fine-tuned model's markers typed as ordinary tokens.
  bool is_untyped_marker(int32_t id) const {
    const bool named = id == parts_.bos || id == parts_.eos || std::ranges::count(parts_.end_tokens, id) > 0;
    const std::string_view spelling = parts_.vocabulary().spelling(id);
    return spelling.starts_with('<') &&
           (named || spelling == "<start_of_turn>" || std::ranges::count(kEndMarkers, spelling) > 0);
  }

  void read_token_types() {
    Vocabulary& vocabulary = parts_.vocabulary();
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
