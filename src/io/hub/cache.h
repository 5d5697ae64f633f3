#pragma once

#include <functional>
#include <optional>
#include <string>

#include "io/hub/listing.h"

namespace rondo::io {

// One repository in Hugging Face's cache, under models--OWNER--NAME:
//   blobs/HASH                contents, which take this name only once verified
//   snapshots/COMMIT/PATH     links to the blobs
//   trees/COMMIT.json         every file of a commit, downloaded or not
//   refs/main                 the commit in use
class CachedRepository {
 public:
  explicit CachedRepository(const std::string& name);

  std::optional<std::string> current_commit() const;
  // Also carries over to the commit's snapshot each file that it shares with earlier ones.
  void set_current_commit(const std::string& commit, const Listing& listing) const;

  // Nothing if it is missing or damaged.
  std::optional<Listing> listing(const std::string& commit) const;
  // Just the files that are there, without hashes.
  Listing files_present(const std::string& commit) const;

  std::string snapshot(const std::string& commit) const { return folder_ + "/snapshots/" + commit; }
  bool has(const std::string& commit, const std::string& path, const HubFile& file) const;

  // Puts a file in the snapshot. Unless its blob is there already, `complete` is given a file to finish,
  // while other processes that want the same blob wait.
  void add(const std::string& commit, const std::string& path, const HubFile& file,
           const std::function<void(const std::string& partial)>& complete) const;

 private:
  std::string blob(const HubFile& file) const { return folder_ + "/blobs/" + file.hash(); }
  std::string tree(const std::string& commit) const { return folder_ + "/trees/" + commit + ".json"; }
  void link(const std::string& commit, const std::string& path, const HubFile& file) const;

  std::string folder_;
  std::string locks_;
};

}  // namespace rondo::io
