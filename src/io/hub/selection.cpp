#include "io/hub/selection.h"

#include <fmt/format.h>

#include <array>
#include <vector>

#include "base/fail.h"
#include "base/strings.h"
#include "io/gguf.h"
#include "io/safetensors.h"

namespace rondo::io {
namespace {

constexpr std::array kDescriptions = {
    "config.json",           "generation_config.json",  "tokenizer.json",
    "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
};
constexpr const char* kWeights = "model.safetensors";
constexpr const char* kWeightsIndex = "model.safetensors.index.json";
constexpr std::string_view kDefaultTag = "Q4_K_M";

// The GGUF models of a repository, each by its first part. Leaves out image encoders and importance matrices,
// and the parts of a model that is also there whole.
std::vector<std::string> gguf_models(const Listing& listing) {
  std::vector<std::string> models;
  for (const auto& [path, file] : listing) {
    const std::string lower = ascii_lower(path);
    if (!path.ends_with(".gguf") || lower.find("mmproj") != std::string::npos ||
        lower.ends_with("imatrix.gguf"))
      continue;
    const size_t first_part = path.rfind("-00001-of-");
    if (first_part != std::string::npos && listing.contains(path.substr(0, first_part) + ".gguf")) continue;
    if (gguf_parts(path).front() == path) models.push_back(path);
  }
  return models;
}

// Q4_K is not in "model-Q4_K_M.gguf", nor F16 in "model-BF16.gguf".
bool has_tag(const std::string& path, std::string_view tag) {
  const std::string name = ascii_lower("/" + path.substr(path.rfind('/') + 1) + ".");
  for (const char before : {'/', '-', '.', '_'}) {
    for (const char after : {'-', '.'}) {
      if (name.find(before + ascii_lower(tag) + after) != std::string::npos) return true;
    }
  }
  return false;
}

// The settings of a sentence-transformers model, and the files of its modules, such as
// "1_Pooling/config.json".
bool is_sentence_file(std::string_view path) {
  if (path == "modules.json" || path == "sentence_bert_config.json" ||
      path == "config_sentence_transformers.json")
    return true;
  const size_t digits = path.find_first_not_of("0123456789");
  if (digits == 0 || digits == std::string_view::npos || path[digits] != '_') return false;
  const std::string_view name = path.substr(path.find('/') + 1);
  return name == "config.json" || name == kWeights;
}

std::string choose_gguf(const HubModel& model, const Listing& listing) {
  if (model.tag.ends_with(".gguf") && listing.contains(model.tag)) return model.tag;
  const std::vector<std::string> models = gguf_models(listing);
  if (models.empty()) fail("{} has no GGUF file to choose with ':{}'", model.repository, model.tag);
  if (model.tag.empty() && models.size() == 1) return models.front();

  const std::string_view tag = model.tag.empty() ? kDefaultTag : model.tag;
  std::vector<std::string> matches;
  for (const std::string& path : models) {
    if (has_tag(path, tag)) matches.push_back(path);
  }
  if (matches.size() == 1) return matches.front();
  fail("{} has {} {} file; after a colon, name one of: {}", model.repository,
       matches.empty() ? "no" : "more than one", tag, fmt::join(matches.empty() ? models : matches, ", "));
}

}  // namespace

std::string gather_model(const HubModel& model, const Listing& listing, const std::string& snapshot,
                         const std::function<void(const std::string&, const HubFile&)>& provide) {
  const auto provide_all = [&](const std::vector<std::string>& paths) {
    for (const std::string& path : paths) {
      if (!listing.contains(path)) fail("{} lacks {}", model.repository, path);
    }
    for (const std::string& path : paths) provide(path, listing.at(path));
  };

  const bool has_safetensors = listing.contains(kWeights) || listing.contains(kWeightsIndex);
  if (!model.tag.empty() || (!has_safetensors && !gguf_models(listing).empty())) {
    const std::vector<std::string> parts = gguf_parts(choose_gguf(model, listing));
    provide_all(parts);
    return snapshot + "/" + parts.front();
  }

  if (model.weights && !has_safetensors)
    fail("{} has neither {} nor a GGUF file", model.repository, kWeights);
  provide_all({model.weights ? "config.json" : "tokenizer.json"});
  for (const char* path : kDescriptions) {
    if (listing.contains(path)) provide_all({path});
  }
  if (model.weights && listing.contains("modules.json")) {
    for (const auto& [path, file] : listing) {
      if (is_sentence_file(path)) provide(path, file);
    }
  }
  if (model.weights && listing.contains(kWeights)) {
    provide_all({kWeights});
  } else if (model.weights) {
    provide_all({kWeightsIndex});
    provide_all(safetensors_shards(snapshot + "/" + kWeightsIndex));
  }
  return snapshot;
}

}  // namespace rondo::io
