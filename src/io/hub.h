#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace rondo::io {

struct DownloadProgress {
  std::string_view file;
  int64_t received;  // Bytes, with those of an earlier attempt. Equals `total` in a file's last report.
  int64_t total;
};

struct ResolveOptions {
  // False leaves out safetensors weights, for commands that need only the tokenizer.
  bool weights = true;
  // Called often during a download. An exception from it stops the download, which can later resume.
  std::function<void(const DownloadProgress&)> progress;
};

// Turns what a user calls a model into the path of a GGUF file or of a Hugging Face folder (see
// is_directory). `model` is such a path already, or a hub name: "owner/name", or "owner/name:Q4_K_M" for one
// GGUF file of a repository. Missing files are downloaded into Hugging Face's cache; a model that is all
// there needs no network.
std::string resolve_model(const std::string& model, const ResolveOptions& options = {});

}  // namespace rondo::io
