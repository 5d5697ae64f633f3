// Reads a tokenizer from Hugging Face's files. They run to ten megabytes and more, hence simdjson.

#include <simdjson.h>

#include <algorithm>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "base/fail.h"
#include "base/files.h"
#include "text/tokenizer.h"
#include "text/tokenizer_parts.h"

namespace rondo {
namespace {

using Json = simdjson::dom::element;
using Array = simdjson::dom::array;
using Object = simdjson::dom::object;
using Text = std::string_view;
using Split = PreTokenizer::Split;
using Metaspace = PreTokenizer::Metaspace;

Json parse(simdjson::dom::parser& parser, Text text, Text name) {
  if (text.starts_with("\uFEFF")) text.remove_prefix(3);
  if (text.empty()) fail("{} is empty", name);
  Json root;
  if (const auto error = parser.parse(text.data(), text.size()).get(root)) {
    fail("{} is not valid JSON: {}", name, simdjson::error_message(error));
  }
  if (!root.is_object()) fail("{} is not a JSON object", name);
  return root;
}

template <typename T>
T as(Json value, Text what) {
  T result{};
  if (value.get(result) != simdjson::SUCCESS) {
    fail("'{}' has the wrong type: {:.60}", what, simdjson::minify(value));
  }
  return result;
}

// Nothing if the key is absent or null.
template <typename T>
std::optional<T> field(Json object, Text key) {
  Json value;
  if (object[key].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
  if constexpr (std::is_same_v<T, Json>) {
    return value;
  } else {
    return as<T>(value, key);
  }
}

template <typename T>
T required(Json object, Text key) {
  if (const std::optional<T> value = field<T>(object, key)) return *value;
  fail("'{}' is missing from {:.60}", key, simdjson::minify(object));
}

bool flag(Json object, Text key, bool otherwise = false) {
  return field<bool>(object, key).value_or(otherwise);
}

template <typename T>
T choose(Text name, Text what, std::initializer_list<std::pair<Text, T>> choices) {
  for (const auto& [known, value] : choices) {
    if (name == known) return value;
  }
  fail("the {} '{}' is not supported", what, name);
}

constexpr size_t kMaxComponents = 32;  // Splitting recurses through them.

struct Component {
  Text type;
  Json json;
};

// The components of one stage, in order. A Sequence lists its own under `children`.
std::vector<Component> components(Json root, Text stage, Text children) {
  std::vector<Component> found;
  const auto visit = [&](const auto& self, Json json) -> void {
    const auto type = required<Text>(json, "type");
    if (type != "Sequence") {
      found.push_back({type, json});
      return;
    }
    for (const Json child : required<Array>(json, children)) self(self, child);
  };
  if (const auto json = field<Json>(root, stage)) visit(visit, *json);
  if (found.size() > kMaxComponents)
    fail("the {} has {} steps; the limit is {}", stage, found.size(), kMaxComponents);
  return found;
}

Regex read_pattern(Json json) {
  const auto pattern = required<Json>(json, "pattern");
  if (const auto text = field<Text>(pattern, "String")) return Regex::literal(*text);
  return Regex(required<Text>(pattern, "Regex"));
}

int32_t read_id(Json json) {
  const auto id = as<int64_t>(json, "id");
  if (id < 0 || id >= Vocabulary::kMaxSize)
    fail("the token id {} is outside 0 to {}", id, Vocabulary::kMaxSize - 1);
  return static_cast<int32_t>(id);
}

void read_normalizer(Json root, TokenizerParts& parts) {
  auto& steps = parts.normalizer.steps;
  for (const auto& [type, json] : components(root, "normalizer", "normalizers")) {
    if (type == "NFC") {
      steps.emplace_back(Normalizer::Nfc{});
    } else if (type == "Prepend") {
      steps.emplace_back(Normalizer::Prepend{std::string(required<Text>(json, "prepend"))});
    } else if (type == "Replace") {
      steps.emplace_back(
          Normalizer::Replace{read_pattern(json), std::string(required<Text>(json, "content"))});
    } else {
      fail("the normalizer '{}' is not supported", type);
    }
  }
}

Metaspace read_metaspace(Json json) {
  using enum Metaspace::Prepend;
  const auto replacement = required<Text>(json, "replacement");
  if (replacement != kMetaspace) fail("the Metaspace replacement '{}' is not supported", replacement);
  if (!flag(json, "add_prefix_space", true)) return {Never};
  return {choose<Metaspace::Prepend>(field<Text>(json, "prepend_scheme").value_or("always"), "prepend_scheme",
                                     {{"always", Always}, {"first", First}, {"never", Never}})};
}

void read_pre_tokenizer(Json root, TokenizerParts& parts) {
  using enum Split::Behavior;
  auto& steps = parts.pre_tokenizer.steps;
  for (const auto& [type, json] : components(root, "pre_tokenizer", "pretokenizers")) {
    if (parts.spelling == Spelling::ByteLevel)
      fail("the pre-tokenizer '{}' is not supported after ByteLevel", type);
    if (type == "Split") {
      const auto behavior = choose<Split::Behavior>(required<Text>(json, "behavior"), "Split behavior",
                                                    {{"Isolated", Isolated},
                                                     {"Removed", Removed},
                                                     {"MergedWithPrevious", MergedWithPrevious},
                                                     {"MergedWithNext", MergedWithNext},
                                                     {"Contiguous", Contiguous}});
      steps.emplace_back(Split{read_pattern(json), behavior, flag(json, "invert")});
    } else if (type == "Digits") {
      steps.emplace_back(Split{Regex(flag(json, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)")});
    } else if (type == "ByteLevel") {
      if (flag(json, "add_prefix_space")) steps.emplace_back(PreTokenizer::PrefixSpace{});
      if (flag(json, "use_regex", true)) steps.emplace_back(Split{Regex(kGpt2Pattern)});
      parts.spelling = Spelling::ByteLevel;
    } else if (type == "Metaspace") {
      steps.emplace_back(read_metaspace(json));
      if (flag(json, "split", true)) steps.emplace_back(Split{Regex::literal(kMetaspace), MergedWithNext});
    } else {
      fail("the pre-tokenizer '{}' is not supported", type);
    }
  }
}

// The spelling settles how tokens decode. This only checks that the file agrees, and learns of the first
// space.
void read_decoder(Json root, TokenizerParts& parts) {
  for (const auto& [type, json] : components(root, "decoder", "decoders")) {
    bool supported = type == "ByteFallback" || type == "Fuse";
    if (type == "ByteLevel") {
      supported = parts.spelling == Spelling::ByteLevel;
    } else if (type == "Replace") {
      supported = field<Text>(required<Json>(json, "pattern"), "String") == kMetaspace &&
                  required<Text>(json, "content") == " ";
    } else if (type == "Metaspace") {
      parts.strips_leading_space = read_metaspace(json).prepend != Metaspace::Prepend::Never;
      supported = true;
    } else if (type == "Strip") {
      const auto start = required<uint64_t>(json, "start");
      parts.strips_leading_space = start == 1;
      supported =
          required<Text>(json, "content") == " " && start <= 1 && required<uint64_t>(json, "stop") == 0;
    }
    if (!supported) fail("the decoder {:.120} is not supported", simdjson::minify(json));
  }
}

void read_added_tokens(Json root, TokenizerParts& parts) {
  const auto tokens = field<Array>(root, "added_tokens");
  if (!tokens) return;
  for (const Json json : *tokens) {
    const bool special = flag(json, "special");
    parts.added_tokens.push_back({.id = read_id(required<Json>(json, "id")),
                                  .content = std::string(required<Text>(json, "content")),
                                  .control = special,
                                  .normalized = flag(json, "normalized", !special),
                                  .lstrip = flag(json, "lstrip"),
                                  .rstrip = flag(json, "rstrip"),
                                  .single_word = flag(json, "single_word")});
  }
}

Vocabulary read_vocabulary(Object entries, std::span<const AddedToken> added_tokens) {
  std::vector<Text> spellings;
  spellings.reserve(entries.size() + added_tokens.size());
  const auto place = [&](size_t id) -> Text& {
    if (id >= spellings.size()) spellings.resize(id + 1);
    return spellings[id];
  };
  for (const auto [spelling, id] : entries) place(read_id(id)) = spelling;
  std::vector<int32_t> outside_model;
  for (const AddedToken& token : added_tokens) {
    if (std::exchange(place(token.id), token.content) != token.content) outside_model.push_back(token.id);
  }
  Vocabulary vocabulary(spellings);
  for (const int32_t id : outside_model) vocabulary.set_kind(id, TokenKind::Added);
  return vocabulary;
}

void read_merges(Array merges, Bpe& model) {
  model.reserve_merges(merges.size());
  for (const Json merge : merges) {
    if (merge.is_string()) {
      model.add_merge(as<Text>(merge, "merges"));
      continue;
    }
    const auto pair = as<Array>(merge, "merges");
    if (pair.size() != 2) fail("the merge {:.60} is not a pair", simdjson::minify(merge));
    model.add_merge(as<Text>(*pair.begin(), "merges"), as<Text>(*++pair.begin(), "merges"));
  }
}

// Early files give no type.
void require_bpe(Json model) {
  const Text type =
      field<Text>(model, "type").value_or(field<Json>(model, "merges") ? "BPE" : "WordPiece or Unigram");
  if (type != "BPE") fail("the model '{}' is not supported; only BPE is", type);
  for (const Text affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!field<Text>(model, affix).value_or("").empty()) fail("BPE with a {} is not supported", affix);
  }
  if (field<double>(model, "dropout").value_or(0) != 0) fail("BPE with dropout is not supported");
}

void read_model(Json model, TokenizerParts& parts) {
  Vocabulary vocabulary = read_vocabulary(required<Object>(model, "vocab"), parts.added_tokens);
  Bpe::Options options{.ignore_merges = flag(model, "ignore_merges"),
                       .byte_fallback = flag(model, "byte_fallback"),
                       .fuse_unknown = flag(model, "fuse_unk")};
  if (const auto unknown = field<Text>(model, "unk_token")) options.unknown = vocabulary.find(*unknown);
  parts.model = Bpe(std::move(vocabulary), options);
  read_merges(required<Array>(model, "merges"), parts.model);
}

// The token that the post-processor puts before a text. What it puts after one has no place in a prompt.
std::optional<Text> leading_token(Json root) {
  std::optional<Text> token;
  for (const auto& [type, json] : components(root, "post_processor", "processors")) {
    Json first;
    if (type == "TemplateProcessing") {
      if (json.at_pointer("/single/0/SpecialToken/id").get(first) == simdjson::SUCCESS)
        token = as<Text>(first, "id");
    } else if (type == "RobertaProcessing" || type == "BertProcessing") {
      if (json.at_pointer("/cls/0").get(first) == simdjson::SUCCESS) token = as<Text>(first, "cls");
    } else if (type != "ByteLevel") {
      fail("the post-processor '{}' is not supported", type);
    }
  }
  return token;
}

// A token that the files name is a control token, even if tokenizer.json does not list it as added.
std::optional<int32_t> adopt(std::optional<Text> name, TokenizerParts& parts) {
  const std::optional<int32_t> id = name ? parts.model.vocabulary().find(*name) : std::nullopt;
  if (id && std::ranges::count(parts.added_tokens, *id, &AddedToken::id) == 0) {
    parts.added_tokens.push_back({.id = *id, .content = std::string(*name), .control = true});
  }
  return id;
}

void read_special_tokens(Json root, const TokenizerFiles& files, TokenizerParts& parts) {
  const auto parse_optional = [](auto& parser, Text text, Text name) {
    return parse(parser, text.empty() ? "{}" : text, name);
  };
  simdjson::dom::parser config_parser;
  simdjson::dom::parser map_parser;
  const Json config = parse_optional(config_parser, files.config, "tokenizer_config.json");
  const Json map = parse_optional(map_parser, files.special_tokens_map, "special_tokens_map.json");
  const auto named = [&](Text key) -> std::optional<Text> {
    for (const Json file : {config, map}) {
      if (const auto token = field<Json>(file, key)) {
        return token->is_object() ? required<Text>(*token, "content") : as<Text>(*token, key);
      }
    }
    return std::nullopt;
  };

  const std::optional<Text> leading = leading_token(root);
  const std::optional<Text> bos = leading ? leading : named("bos_token");
  parts.bos = adopt(bos, parts);
  parts.eos = adopt(named("eos_token"), parts);
  parts.wants_bos = flag(config, "add_bos_token", leading.has_value());
  if (parts.wants_bos && bos && !parts.bos) fail("the BOS token '{}' is not in the vocabulary", *bos);
}

}  // namespace

Tokenizer Tokenizer::from_json(const TokenizerFiles& files) {
  simdjson::dom::parser parser;
  const Json root = parse(parser, files.tokenizer, "tokenizer.json");
  const auto model = required<Json>(root, "model");
  require_bpe(model);
  TokenizerParts parts;
  read_normalizer(root, parts);
  read_pre_tokenizer(root, parts);
  read_decoder(root, parts);
  read_added_tokens(root, parts);
  read_model(model, parts);
  read_special_tokens(root, files, parts);
  return Tokenizer(std::move(parts));
}

Tokenizer Tokenizer::from_folder(const std::string& folder) {
  const std::string path = folder + "/tokenizer.json";
  if (!is_file(path) && is_file(folder + "/tokenizer.model")) {
    fail("{} has a tokenizer.model, which is not supported, and no tokenizer.json", folder);
  }
  const auto read_optional = [&](const char* name) {
    return is_file(folder + name) ? read_file(folder + name) : "";
  };
  const MappedFile tokenizer(path);
  const std::string config = read_optional("/tokenizer_config.json");
  const std::string map = read_optional("/special_tokens_map.json");
  try {
    return from_json(
        {{reinterpret_cast<const char*>(tokenizer.bytes().data()), tokenizer.bytes().size()}, config, map});
  } catch (const Error& error) {
    fail("the tokenizer in {}: {}", folder, error.what());
  }
}

}  // namespace rondo
