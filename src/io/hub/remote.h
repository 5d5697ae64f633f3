#pragma once

#include <string>

#include "io/hub.h"
#include "io/hub/http.h"
#include "io/hub/listing.h"

namespace rondo::io {

// A repository on the hub.
class RemoteRepository {
 public:
  explicit RemoteRepository(std::string name);

  // The commit of the main branch.
  std::string latest_commit() const;
  Listing list(const std::string& commit) const;

  // Completes the file `partial`, until it holds exactly the listed contents. After a failure, it holds what
  // is worth resuming from.
  void download(const std::string& commit, const std::string& path, const HubFile& file,
                const std::string& partial, const ResolveOptions& options) const;

 private:
  struct Page {
    std::string text;
    std::string next_query;  // "" on the last page.
  };

  Page ask(const std::string& url) const;
  HttpRequest request(std::string url, int64_t first_byte = 0) const;
  void check(const HttpResponse& response, std::string_view subject) const;
  [[noreturn]] void fail_as_gated() const;

  std::string name_;
  std::string endpoint_;
  std::string token_;
};

}  // namespace rondo::io
