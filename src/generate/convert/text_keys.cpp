#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/fail.h"
#include "base/files.h"
#include "generate/convert/keys.h"
#include "generate/model_files.h"
#include "io/json.h"
#include "models/json_fields.h"
#include "text/gguf_names.h"
#include "text/pre_tokenizer.h"
#include "text/spelling.h"

namespace rondo {
namespace {

// Reads tokenizer.json again, for what a Tokenizer does not keep. That it loaded shows the file to be sound.
class TokenizerKeys {
 public:
  TokenizerKeys(const Checkpoint& checkpoint, io::GgufKeys& keys)
      : tokenizer_(read_tokenizer(checkpoint)),
        path_(checkpoint.path() + "/tokenizer.json"),
        root_(io::read_json(path_)),
        model_(root_.at("model")),
        size_(checkpoint.config().vocabulary),
        keys_(keys) {}

  void add(std::vector<int32_t> end_tokens) {
    if (!model_.contains("merges")) refuse("a model other than BPE");
    const std::vector<Json> splits = steps("pre_tokenizer", "pretokenizers");
    const bool byte_level = !splits.empty() && splits.back().at("type") == "ByteLevel";
    add_tokens(byte_level);
    byte_level ? add_byte_level(splits) : add_sentencepiece(splits);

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

  // There is a token for each row of the embedding, and for nothing else.
  void add_tokens(bool byte_level) {
    tokens_.resize(size_);
    std::vector<int32_t> types(size_, Unused);
    for (const auto& entry : model_.at("vocab").items()) {
      const auto id = entry.value().get<int32_t>();
      if (id >= size_) refuse(fmt::format("the token {} of a model with {} tokens", id, size_));
      const std::string& token = tokens_[id] = entry.key();
      types[id] = !byte_level && token.size() == 6 && token.starts_with("<0x") && token.ends_with('>')
                      ? Byte
                      : Normal;
    }
    for (const Json& added : root_.value("added_tokens", Json())) {
      const auto id = added.at("id").get<int32_t>();
      if (id >= size_) continue;
      tokens_[id] = added.at("content");
      types[id] = UserDefined;
    }
    for (int32_t id = 0; id < size_; ++id) {
      if (types[id] == Unused) {
        tokens_[id] = fmt::format("[PAD{}]", id);
      } else if (tokenizer_.is_control(id)) {
        types[id] = Control;
      }
    }
    if (const Json unknown = model_.value("unk_token", Json()); unknown.is_string()) {
      const std::optional<int32_t> id = tokenizer_.find(unknown.get<std::string>());
      add_id("unknown", id);
      if (id && *id < size_ && !byte_level) types[*id] = Unknown;
    }
    keys_.set_strings("tokenizer.ggml.tokens", tokens_);
    keys_.set_integers("tokenizer.ggml.token_type", types);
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
        prefix |= is_true(step, "add_prefix_space", true) && step.value("prepend_scheme", Json()) != "never";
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
};

void add_chat_templates(const Checkpoint& checkpoint, io::GgufKeys& keys) {
  if (const auto source = read_chat_template(checkpoint)) keys.set_string("tokenizer.chat_template", *source);
  const std::string path = checkpoint.path() + "/tokenizer_config.json";
  if (!is_file(path)) return;
  const JsonFields fields(path);
  if (!fields.is_list("chat_template")) return;
  std::vector<std::string> names;
  for (const JsonFields& named : fields.objects("chat_template")) {
    const std::string name = named.string("name").value_or("default");
    if (name == "default") continue;
    keys.set_string("tokenizer.chat_template." + name, named.string("template").value_or(""));
    names.push_back(name);
  }
  if (!names.empty()) keys.set_strings("tokenizer.chat_templates", names);
}

void add_sampling_keys(const Sampling& sampling, io::GgufKeys& keys) {
  const auto add = [&](const std::string& key, std::optional<double> value) {
    if (value) keys.set_number("general.sampling." + key, *value);
  };
  add("temp", sampling.temperature);
  add("top_p", sampling.top_p);
  add("min_p", sampling.min_p);
  add("penalty_repeat", sampling.repeat_penalty);
  if (sampling.top_k) keys.set_count("general.sampling.top_k", *sampling.top_k);
}

}  // namespace

void add_text_keys(const Checkpoint& checkpoint, io::GgufKeys& keys) {
  const GenerationDefaults defaults = read_generation_defaults(checkpoint);
  TokenizerKeys(checkpoint, keys).add(defaults.end_tokens);
  add_chat_templates(checkpoint, keys);
  if (is_file(checkpoint.path() + "/generation_config.json")) add_sampling_keys(defaults.sampling, keys);
}

}  // namespace rondo
