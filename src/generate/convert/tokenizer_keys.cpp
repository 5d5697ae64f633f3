#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/fail.h"
#include "generate/convert/keys.h"
#include "io/json.h"
#include "text/encodings.h"
#include "text/gguf_names.h"
#include "text/pre_tokenizer.h"
#include "text/spelling.h"
#include "text/tokenizer.h"

namespace rondo {
namespace {

// Reads tokenizer.json again, for what a Tokenizer does not keep. That it loaded shows the file to be sound.
class TokenizerKeys {
 public:
  TokenizerKeys(const std::string& folder, int64_t size, io::GgufKeys& keys)
      : tokenizer_(Tokenizer::from_folder(folder)),
        path_(folder + "/tokenizer.json"),
        root_(io::read_json(path_)),
        model_(root_.at("model")),
        size_(size),
        keys_(keys) {}

  void add_for_decoder(std::vector<int32_t> end_tokens) {
    if (!model_.contains("merges")) refuse("a decoder's model other than BPE");
    add_vocabulary();
    keys_.set_boolean("tokenizer.ggml.add_bos_token", tokenizer_.wants_bos());
    add_id("bos", tokenizer_.bos());
    // There are three keys for tokens that end a turn. Readers know the usual ones by their spelling too.
    if (tokenizer_.eos()) end_tokens.insert(end_tokens.begin(), *tokenizer_.eos());
    for (const char* role : {"eos", "eot", "eom"}) {
      if (end_tokens.empty()) break;
      add_id(role, end_tokens.front());
      std::erase_if(end_tokens, [&, last = end_tokens.front()](int32_t id) {
        return id == last || tokenizer_.ends_turn(id);
      });
    }
  }

  // GGUF implies BERT's special tokens for WordPiece, and RoBERTa's or T5's for the rest.
  void add_for_encoder() {
    add_vocabulary();
    const std::vector<int32_t> around = tokenizer_.frame({}).tokens;
    const bool starts = around.size() == 2;
    const bool is_implied = starts ? tokenizer_.frame({}, {}).tokens.size() == (is_wordpiece() ? 3 : 4)
                                   : around.size() == 1 && !tokenizer_.wants_bos() && !is_wordpiece();
    if (!is_implied) refuse("the post-processor " + root_.value("post_processor", Json()).dump());
    keys_.set_boolean("tokenizer.ggml.add_bos_token", starts);
    keys_.set_boolean("tokenizer.ggml.add_eos_token", true);
    add_id("eos", around.back());
    if (!starts) return;
    add_id("bos", around.front());
    add_id("seperator", around.back());  // The format spells this key so.
  }

 private:
  using Json = nlohmann::json;

  enum TokenType : int32_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

  [[noreturn]] void refuse(std::string_view what) const {
    fail("{}: GGUF cannot describe {:.300}", path_, what);
  }

  static bool is_true(const Json& object, const char* key, bool otherwise = false) {
    return object.contains(key) && object[key].is_boolean() ? object[key].get<bool>() : otherwise;
  }

  std::vector<Json> steps(const char* stage, const char* children) const {
    std::vector<Json> found;
    const auto visit = [&](const auto& self, const Json& step) -> void {
      if (step.at("type") != "Sequence") return found.push_back(step);
      for (const Json& child : step.at(children)) self(self, child);
    };
    if (root_.contains(stage) && !root_[stage].is_null()) visit(visit, root_[stage]);
    return found;
  }

  void add_id(std::string_view role, std::optional<int32_t> id) {
    if (id && *id < size_) keys_.set_count(fmt::format("tokenizer.ggml.{}_token_id", role), *id);
  }

  bool is_wordpiece() const { return !model_.contains("merges") && model_.at("vocab").is_object(); }

  void add_vocabulary() {
    const std::vector<Json> splits = steps("pre_tokenizer", "pretokenizers");
    const bool byte_level = !splits.empty() && splits.back().at("type") == "ByteLevel";
    read_tokens(byte_level);
    if (is_wordpiece()) {
      add_wordpiece(splits);
    } else if (!model_.contains("merges")) {
      add_unigram(splits);
    } else if (byte_level) {
      add_byte_level(splits);
    } else {
      add_sentencepiece(splits);
    }
    keys_.set_strings("tokenizer.ggml.tokens", tokens_);
    keys_.set_integers("tokenizer.ggml.token_type", types_);
  }

  std::optional<int32_t> unknown_id() const {
    if (const Json id = model_.value("unk_id", Json()); id.is_number_integer()) return id.get<int32_t>();
    const Json token = model_.value("unk_token", Json());
    return token.is_string() ? tokenizer_.find(token.get<std::string>()) : std::nullopt;
  }

  // There is a token for each row of the embedding, and for nothing else.
  void read_tokens(bool byte_level) {
    tokens_.resize(size_);
    types_.assign(size_, Unused);
    const auto add = [&](int32_t id, const std::string& token) {
      if (id >= size_) refuse(fmt::format("the token {} of a model with {} tokens", id, size_));
      tokens_[id] = token;
      const bool is_byte =
          !byte_level && token.size() == 6 && token.starts_with("<0x") && token.ends_with('>');
      types_[id] = is_byte ? Byte : Normal;
    };
    // Unigram lists each token with its score.
    if (const Json& vocabulary = model_.at("vocab"); vocabulary.is_array()) {
      for (int32_t id = 0; id < std::ssize(vocabulary); ++id) add(id, vocabulary[id].at(0));
    } else {
      for (const auto& entry : vocabulary.items()) add(entry.value(), entry.key());
    }
    for (const Json& added : root_.value("added_tokens", Json())) {
      const auto id = added.at("id").get<int32_t>();
      if (id >= size_) continue;
      tokens_[id] = added.at("content");
      types_[id] = UserDefined;
    }
    for (int32_t id = 0; id < size_; ++id) {
      if (types_[id] == Unused) {
        tokens_[id] = fmt::format("[PAD{}]", id);
      } else if (tokenizer_.is_control(id)) {
        types_[id] = Control;
      }
    }
    const std::optional<int32_t> unknown = unknown_id();
    add_id("unknown", unknown);
    if (unknown && *unknown < size_ && !byte_level) types_[*unknown] = Unknown;
  }

  // GGUF marks the tokens that start a word, where the file marks those that continue one.
  void add_wordpiece(const std::vector<Json>& splits) {
    const std::vector<Json> normalizers = steps("normalizer", "normalizers");
    if (splits.size() != 1 || splits[0].at("type") != "BertPreTokenizer" || normalizers.size() != 1 ||
        normalizers[0].at("type") != "BertNormalizer" || !is_true(normalizers[0], "clean_text", true) ||
        !is_true(normalizers[0], "handle_chinese_chars", true))
      refuse("WordPiece without BERT's usual normalizer and pre-tokenizer");
    const std::string prefix = model_.at("continuing_subword_prefix");
    for (int32_t id = 0; id < size_; ++id) {
      if (types_[id] != Normal) continue;
      std::string& token = tokens_[id];
      token = token.starts_with(prefix) ? token.substr(prefix.size()) : std::string(kMetaspace).append(token);
    }
    const bool lowercases = is_true(normalizers[0], "lowercase", true);
    keys_.set_string("tokenizer.ggml.model", "bert");
    keys_.set_boolean("tokenizer.ggml.normalizer.lowercase", lowercases);
    keys_.set_boolean("tokenizer.ggml.normalizer.strip_accents",
                      is_true(normalizers[0], "strip_accents", lowercases));
    add_id("mask", tokenizer_.find("[MASK]"));
  }

  static bool prepends_space(const Json& metaspace) {
    return is_true(metaspace, "add_prefix_space", true) &&
           metaspace.value("prepend_scheme", Json()) != "never";
  }

  // Files have several ways to say that runs of spaces count as one. GGUF has SentencePiece's.
  void add_unigram(const std::vector<Json>& splits) {
    bool squeezes = false;
    for (const Json& step : steps("normalizer", "normalizers")) {
      const Json& type = step.at("type");
      if (type == "Precompiled") {
        const Json map = step.value("precompiled_charsmap", Json());
        if (map.is_string())
          keys_.set_bytes("tokenizer.ggml.precompiled_charsmap",
                          decode_base64(map.get<std::string>(), path_));
      } else if (type == "Strip" || (type == "Replace" && step.at("pattern") == Json{{"Regex", " {2,}"}})) {
        squeezes = true;
      } else {
        refuse("the normalizer " + step.dump());
      }
    }
    const bool splits_first = splits.size() == 2 && splits[0].at("type") == "WhitespaceSplit";
    if ((splits.size() != 1 && !splits_first) || splits.back().at("type") != "Metaspace")
      refuse("the pre-tokenizer " + root_.value("pre_tokenizer", Json()).dump());

    std::vector<float> scores;
    for (const Json& entry : model_.at("vocab")) scores.push_back(entry.at(1));
    scores.resize(size_);
    keys_.set_string("tokenizer.ggml.model", "t5");
    keys_.set_numbers("tokenizer.ggml.scores", scores);
    keys_.set_boolean("tokenizer.ggml.add_space_prefix", prepends_space(splits.back()));
    keys_.set_boolean("tokenizer.ggml.remove_extra_whitespaces", squeezes || splits_first);
  }

  // A merge is a pair, or one string with a space in it.
  std::vector<std::string> merges(std::string_view separator) const {
    std::vector<std::string> joined;
    for (const Json& merge : model_.at("merges")) {
      if (merge.is_string()) {
        std::string& text = joined.emplace_back(merge.get<std::string>());
        text.replace(text.find(' ', 1), 1, separator);
      } else {
        joined.push_back(
            merge.at(0).get<std::string>().append(separator).append(merge.at(1).get<std::string>()));
      }
    }
    return joined;
  }

  void add_byte_level(const std::vector<Json>& splits) {
    GgufSplitting splitting = {.ignore_merges = is_true(model_, "ignore_merges")};
    for (const Json& step : steps("normalizer", "normalizers")) {
      if (step.at("type") != "NFC") refuse("the normalizer " + step.dump());
      splitting.nfc = true;
    }
    for (const Json& step : splits) {
      const Json& type = step.at("type");
      // Where a pattern matches all text, to keep only its matches is to isolate them.
      const bool isolates =
          type == "Split" && step.at("behavior") == (is_true(step, "invert") ? "Removed" : "Isolated");
      if (isolates && step.at("pattern").contains("Regex")) {
        splitting.patterns.push_back(step["pattern"]["Regex"]);
      } else if (type == "Digits" && is_true(step, "individual_digits")) {
        splitting.patterns.emplace_back(R"(\p{N})");
      } else if (type != "ByteLevel" || is_true(step, "add_prefix_space")) {
        refuse("the pre-tokenizer " + step.dump());
      } else if (is_true(step, "use_regex", true)) {
        splitting.patterns.emplace_back(kGpt2Pattern);
      }
    }
    const std::optional<std::string_view> name = gguf_name_of(splitting);
    if (!name) refuse("the pre-tokenizer " + root_["pre_tokenizer"].dump());
    keys_.set_string("tokenizer.ggml.model", "gpt2");
    keys_.set_string("tokenizer.ggml.pre", *name);
    keys_.set_strings("tokenizer.ggml.merges", merges(" "));
  }

  // GGUF merges by the scores of the tokens that result. The file lists the merges in that order.
  void add_sentencepiece(const std::vector<Json>& splits) {
    if (!is_true(model_, "byte_fallback")) refuse("BPE that neither works on bytes nor falls back to them");
    const auto on_spaces = [](const Json& step) { return step.at("pattern") == Json{{"String", " "}}; };
    bool prefix = false;
    for (const Json& step : steps("normalizer", "normalizers")) {
      const bool prepends = step.at("type") == "Prepend" && step.at("prepend") == std::string(kMetaspace);
      if (!prepends &&
          !(step.at("type") == "Replace" && on_spaces(step) && step.at("content") == std::string(kMetaspace)))
        refuse("the normalizer " + step.dump());
      prefix |= prepends;
    }
    for (const Json& step : splits) {
      if (step.at("type") == "Metaspace") {
        prefix |= prepends_space(step);
      } else if (step.at("type") != "Split" || !on_spaces(step)) {  // By then, no space is left.
        refuse("the pre-tokenizer " + step.dump());
      }
    }

    std::unordered_map<std::string, int64_t> ranks;
    for (std::string& merged : merges("")) ranks.emplace(std::move(merged), std::ssize(ranks));
    std::vector<float> scores(size_);
    std::ranges::transform(tokens_, scores.begin(), [&](const std::string& token) {
      const auto found = ranks.find(token);
      return -static_cast<float>(found != ranks.end() ? found->second : std::ssize(ranks));
    });
    keys_.set_string("tokenizer.ggml.model", "llama");
    keys_.set_string("tokenizer.ggml.pre", "default");
    keys_.set_numbers("tokenizer.ggml.scores", scores);
    keys_.set_boolean("tokenizer.ggml.add_space_prefix", prefix);
  }

  Tokenizer tokenizer_;
  std::string path_;
  Json root_;
  const Json& model_;
  int64_t size_;
  io::GgufKeys& keys_;
  std::vector<std::string> tokens_;
  std::vector<int32_t> types_;
};

}  // namespace

void add_decoder_tokenizer(const std::string& folder, int64_t vocabulary, std::vector<int32_t> end_tokens,
                           io::GgufKeys& keys) {
  TokenizerKeys(folder, vocabulary, keys).add_for_decoder(std::move(end_tokens));
}

void add_encoder_tokenizer(const std::string& folder, int64_t vocabulary, io::GgufKeys& keys) {
  TokenizerKeys(folder, vocabulary, keys).add_for_encoder();
}

}  // namespace rondo
