#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "io/hub/listing.h"

struct evp_md_ctx_st;

namespace rondo::io {

// Hashes a file's contents as the hub does: SHA-256 for a large file, and as a Git blob for any other.
class Digest {
 public:
  explicit Digest(const HubFile& file);

  void update(std::string_view bytes);
  // In hexadecimal. Call it once.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace rondo::io
