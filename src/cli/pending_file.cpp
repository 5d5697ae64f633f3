#include "cli/pending_file.h"

#include <unistd.h>

#include <filesystem>

#include "base/fail.h"
#include "base/files.h"
#include "cli/output.h"

namespace rondo::cli {

PendingFile::PendingFile(std::string path, double bytes) : path_(std::move(path)), target_(path_) {
  std::error_code unreachable;
  if (std::filesystem::exists(path_, unreachable)) {
    if (!is_file(path_)) fail("cannot write {}: it is not a regular file", path_);
    if (access(path_.c_str(), W_OK) != 0) fail("cannot write {}: it is read-only", path_);
    if (std::filesystem::is_symlink(path_)) target_ = std::filesystem::canonical(path_);
  }
  temporary_ = fmt::format("{}.{}.tmp", target_, getpid());
  const int64_t room = File(temporary_, File::Mode::Write).room();
  if (bytes > static_cast<double>(room)) {
    unlink(temporary_.c_str());
    fail("cannot write {}: it would take {:.3g} GiB, but the disk has {} free", path_, bytes / (1 << 30),
         format_bytes(room));
  }
}

PendingFile::~PendingFile() { unlink(temporary_.c_str()); }

std::string PendingFile::keep(bool may_replace) const {
  std::string name = target_;
  for (int attempt = 1; !may_replace && is_file(name); ++attempt) {
    std::filesystem::path beside = target_;
    name = beside.replace_extension(
        fmt::format(".partial{}{}", attempt > 1 ? std::to_string(attempt) : "", beside.extension().string()));
  }
  File(temporary_, File::Mode::Append).sync();
  rename_file(temporary_, name);
  return name == target_ ? path_ : name;
}

}  // namespace rondo::cli
