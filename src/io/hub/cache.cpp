#include "io/hub/cache.h"

#include "base/files.h"
#include "base/strings.h"
#include "io/hub/settings.h"
#include "rondo/error.h"

namespace rondo::io {

CachedRepository::CachedRepository(const std::string& name) {
  const std::string root = hub_settings::cache_folder();
  const std::string flat = "models--" + std::string(name).replace(name.find('/'), 1, "--");
  folder_ = root + "/" + flat;
  locks_ = root + "/.locks/" + flat;
}

std::optional<std::string> CachedRepository::current_commit() const {
  const std::string reference = folder_ + "/refs/main";
  if (!is_file(reference)) return std::nullopt;
  std::string commit(trim(read_file(reference)));
  if (!is_commit(commit)) return std::nullopt;
  return commit;
}

void CachedRepository::set_current_commit(const std::string& commit, const Listing& listing) const {
  for (const auto& [path, file] : listing) {
    if (!has(commit, path, file) && file_size(blob(file)) == file.size) link(commit, path, file);
  }
  write_file_atomically(tree(commit), format_cached_listing(listing));
  write_file_atomically(folder_ + "/refs/main", commit);
}

std::optional<Listing> CachedRepository::listing(const std::string& commit) const {
  try {
    return parse_cached_listing(read_file(tree(commit)), tree(commit));
  } catch (const Error&) {
    return std::nullopt;
  }
}

Listing CachedRepository::files_present(const std::string& commit) const {
  Listing files;
  for (const std::string& path : list_files(snapshot(commit)))
    files[path].size = file_size(snapshot(commit) + "/" + path);
  return files;
}

bool CachedRepository::has(const std::string& commit, const std::string& path, const HubFile& file) const {
  return file_size(snapshot(commit) + "/" + path) == file.size;
}

void CachedRepository::add(const std::string& commit, const std::string& path, const HubFile& file,
                           const std::function<void(const std::string&)>& complete) const {
  if (has(commit, path, file)) return;
  const File lock(locks_ + "/" + file.hash() + ".lock", File::Mode::Append);
  lock.lock();
  if (file_size(blob(file)) != file.size) {
    const std::string partial = blob(file) + ".incomplete";
    complete(partial);
    rename_file(partial, blob(file));
  }
  link(commit, path, file);
}

void CachedRepository::link(const std::string& commit, const std::string& path, const HubFile& file) const {
  std::string up = "../../";
  for (const char c : path) {
    if (c == '/') up += "../";
  }
  link_file(up + "blobs/" + file.hash(), snapshot(commit) + "/" + path);
}

}  // namespace rondo::io
