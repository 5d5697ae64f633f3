#include "io/hub/listing.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/files.h"
#include "io/json.h"

namespace rondo::io {
namespace {

using nlohmann::json;

constexpr int kCacheVersion = 1;

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

void add(Listing& listing, const std::string& path, HubFile file, std::string_view origin) {
  if (!stays_inside_folder(path))
    fail("{} lists '{}', which is not a file inside the repository", origin, path);
  if (file.size < 0 || !is_hex(file.git_hash, 40) || !(file.sha256.empty() || is_hex(file.sha256, 64))) {
    fail("{} has no valid size and hash for {}", origin, path);
  }
  listing[path] = std::move(file);
}

// Calls `read` on the parsed text. A missing or mistyped field becomes an Error.
template <typename Read>
auto read_fields(std::string_view text, std::string_view origin, Read read) {
  try {
    return read(parse_json(text, origin));
  } catch (const json::exception& error) {
    fail("{} is not what a model hub answers: {}", origin, error.what());
  }
}

}  // namespace

std::string parse_commit(std::string_view text, std::string_view origin) {
  std::string commit = read_fields(text, origin, [](const json& model) { return model.value("sha", ""); });
  if (!is_commit(commit)) fail("{} names no commit", origin);
  return commit;
}

bool parse_tree_page(std::string_view text, std::string_view origin, Listing& listing) {
  return read_fields(text, origin, [&](const json& page) {
    for (const json& entry : page.get_ref<const json::array_t&>()) {
      if (entry.value("type", "") != "file") continue;
      HubFile file{entry.at("size").get<int64_t>(), entry.value("oid", ""), "", entry.value("xetHash", "")};
      if (const auto lfs = entry.find("lfs"); lfs != entry.end() && !lfs->is_null())
        file.sha256 = lfs->value("oid", "");
      if (file.sha256.starts_with('*')) return false;
      add(listing, entry.value("path", ""), std::move(file), origin);
    }
    return true;
  });
}

Listing parse_cached_listing(std::string_view text, std::string_view origin) {
  return read_fields(text, origin, [&](const json& cached) {
    if (cached.at("format_version").get<int64_t>() != kCacheVersion) fail("{} has an unknown format", origin);
    Listing listing;
    for (const auto& [path, entry] : cached.at("files").get_ref<const json::object_t&>()) {
      add(listing, path,
          {entry.at("size").get<int64_t>(), entry.value("blob_id", ""), entry.value("lfs_sha256", ""),
           entry.value("xet_hash", "")},
          origin);
    }
    return listing;
  });
}

std::string format_cached_listing(const Listing& listing) {
  json cached;
  cached["format_version"] = kCacheVersion;
  json& files = cached["files"] = json::object();
  for (const auto& [path, file] : listing) {
    json& entry = files[path];
    entry["size"] = file.size;
    entry["blob_id"] = file.git_hash;
    if (!file.sha256.empty()) {
      entry["lfs_sha256"] = file.sha256;
      entry["lfs_size"] = file.size;
    }
    if (!file.xet_hash.empty()) entry["xet_hash"] = file.xet_hash;
  }
  return cached.dump(1);
}

bool is_commit(std::string_view text) { return is_hex(text, 40); }

}  // namespace rondo::io
