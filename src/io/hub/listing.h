#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace rondo::io {

struct HubFile {
  int64_t size = 0;
  std::string git_hash;  // Of the Git blob, which for a large file is only its pointer.
  std::string sha256;    // Of a large file's contents; otherwise empty.
  std::string xet_hash;  // Kept for Hugging Face's own client, which shares our listings.

  // What the contents must hash to, and their name in the cache.
  const std::string& hash() const { return sha256.empty() ? git_hash : sha256; }
};

// A repository's files at one commit, by path. The parsers pass only paths and hashes that are safe as file
// names.
using Listing = std::map<std::string, HubFile>;

// The commit in the hub's description of a revision.
std::string parse_commit(std::string_view text, std::string_view origin);

// One page of the hub's tree of a repository. False if it hides the hashes, as a gated one does from
// strangers.
bool parse_tree_page(std::string_view text, std::string_view origin, Listing& listing);

// The cache's trees/COMMIT.json.
Listing parse_cached_listing(std::string_view text, std::string_view origin);
std::string format_cached_listing(const Listing& listing);

bool is_commit(std::string_view text);

}  // namespace rondo::io
