#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rondo {

// Everything here throws Error, naming the path and the system's reason.

// A whole file, mapped read-only. Copies share the mapping, which lasts as long as any of them.
class MappedFile {
 public:
  explicit MappedFile(std::string path);

  const std::string& path() const { return path_; }
  std::span<const std::byte> bytes() const { return {data_.get(), size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data_.get()), size_}; }

 private:
  std::string path_;
  std::shared_ptr<const std::byte> data_;
  size_t size_ = 0;
};

// An open file.
class File {
 public:
  // Append and Write create the file and its folders, and Write empties it.
  enum class Mode { Read, Append, Write };

  File(std::string path, Mode mode);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int64_t size() const;
  // Returns the bytes read: 0 at the end.
  size_t read(std::span<char> buffer) const;
  void append(std::string_view bytes) const;
  // Replaces bytes of a file that was opened to Write.
  void overwrite(int64_t offset, std::string_view bytes) const;
  void clear() const;
  // The bytes free on the file's disk, or the largest number where the system cannot tell.
  int64_t room() const;
  // Returns once the contents would survive a power cut.
  void sync() const;
  // Waits for other holders of the file's lock (flock), then holds it until the file is closed.
  void lock() const;

 private:
  friend class MappedFile;

  [[noreturn]] void fail_to(std::string_view action) const;

  std::string path_;
  int descriptor_;
};

// Pipes can be read too.
std::string read_file(const std::string& path);

// Readers see the old contents or the new, never a part. Creates missing folders, and leaves nothing on
// failure.
void write_file_atomically(const std::string& path, std::string_view contents);

// The same for contents that `write` gives in parts, and for a regular file alone.
void replace_file(const std::string& path, const std::function<void(const File&)>& write);

// These follow symbolic links, and are false for a path that cannot be reached.
bool is_file(const std::string& path);
bool is_directory(const std::string& path);
// -1 for what is no file.
int64_t file_size(const std::string& path);

// The files below a folder, relative to it and sorted. Links to files count. Empty if there is no such
// folder.
std::vector<std::string> list_files(const std::string& folder);

// Replaces `to` in one step.
void rename_file(const std::string& from, const std::string& to);

// Makes `path` a symbolic link to `target`, in one step. Creates missing folders.
void link_file(const std::string& target, const std::string& path);

// Whether a path read from a file or a server stays below the folder it is relative to.
bool stays_inside_folder(std::string_view path);

// $XDG_CACHE_HOME, or ~/.cache.
std::string user_cache_directory();

// $RONDO_CACHE_DIR, or "rondo" in the user's cache. It may not exist yet.
std::string cache_directory();

std::string home_directory();

}  // namespace rondo
