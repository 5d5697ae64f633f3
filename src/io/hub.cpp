#include "io/hub.h"

#include <algorithm>

#include "base/fail.h"
#include "base/files.h"
#include "base/strings.h"
#include "io/hub/cache.h"
#include "io/hub/remote.h"
#include "io/hub/selection.h"
#include "io/hub/settings.h"

namespace rondo::io {
namespace {

// An owner or a repository's name. "--" would be ambiguous in the cache.
bool is_name(std::string_view text) {
  return !text.empty() && text.size() <= 96 && !text.starts_with('.') &&
         text.find("--") == std::string_view::npos &&
         std::all_of(text.begin(), text.end(), is_name_character);
}

HubModel parse_hub_name(const std::string& text, bool weights) {
  const size_t colon = text.find(':');
  const std::string repository = text.substr(0, colon);
  const size_t slash = repository.find('/');
  if (slash == std::string::npos || !is_name(repository.substr(0, slash)) ||
      !is_name(repository.substr(slash + 1)) || repository.ends_with(".gguf") || text.ends_with(':')) {
    fail("'{}' is not a file, a folder or a hub name (owner/name, or owner/name:Q4_K_M)", text);
  }
  return {repository, colon == std::string::npos ? "" : text.substr(colon + 1), weights};
}

// Nothing if the snapshot lacks a file that the model needs.
std::optional<std::string> find_in_cache(const HubModel& model, const CachedRepository& cache,
                                         const std::string& commit, const Listing& listing) {
  try {
    return gather_model(model, listing, cache.snapshot(commit),
                        [&](const std::string& path, const HubFile& file) {
                          if (!cache.has(commit, path, file)) fail("{} is not cached", path);
                        });
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string download(const HubModel& model, const CachedRepository& cache, const ResolveOptions& options) {
  const RemoteRepository remote(model.repository);
  const std::string commit = remote.latest_commit();
  const Listing listing = remote.list(commit);
  std::string result =
      gather_model(model, listing, cache.snapshot(commit), [&](const std::string& path, const HubFile& file) {
        cache.add(commit, path, file,
                  [&](const std::string& partial) { remote.download(commit, path, file, partial, options); });
      });
  // Last, so that a failed download leaves the earlier commit in use.
  cache.set_current_commit(commit, listing);
  return result;
}

}  // namespace

std::string resolve_model(const std::string& model, const ResolveOptions& options) {
  if (is_file(model) && model.ends_with(".safetensors")) {
    fail("{} holds only weights; name the folder that has it and config.json", model);
  }
  if (is_file(model) || is_directory(model)) return model;

  const HubModel wanted = parse_hub_name(model, options.weights);
  const CachedRepository cache(wanted.repository);
  const auto commit = cache.current_commit();
  const auto listing = commit ? cache.listing(*commit) : std::nullopt;
  if (listing) {
    if (auto path = find_in_cache(wanted, cache, *commit, *listing)) return *path;
  }
  try {
    if (hub_settings::offline()) {
      throw ConnectionError(fmt::format("{} is not complete in {}, and HF_HUB_OFFLINE is set", model,
                                        hub_settings::cache_folder()));
    }
    return download(wanted, cache, options);
  } catch (const ConnectionError&) {
    // Older clients leave no listing. Their snapshot may lack an optional file, so it is trusted only now.
    if (commit && !listing) {
      if (auto path = find_in_cache(wanted, cache, *commit, cache.files_present(*commit))) return *path;
    }
    throw;
  }
}

}  // namespace rondo::io
