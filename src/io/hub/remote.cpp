#include "io/hub/remote.h"

#include <chrono>
#include <thread>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/files.h"
#include "io/hub/digest.h"
#include "io/hub/settings.h"

namespace rondo::io {
namespace {

constexpr size_t kMaxPageSize = 16 * kMiB;
constexpr int kMaxPages = 100;  // Of 1,000 files each.
constexpr int kMaxFruitlessAttempts = 3;
constexpr std::chrono::milliseconds kRetryPause{250};

// The query of the next page, from a Link header. The rest of its URL is dropped: it could name another host.
std::string next_query(const std::string& link) {
  const size_t relation = link.find("rel=\"next\"");
  if (relation == std::string::npos) return "";
  const size_t start = link.find('?', link.rfind('<', relation));
  return start < relation ? link.substr(start, link.find('>', start) - start) : "";
}

// A file being downloaded, and the hash of what it holds.
class PartialFile {
 public:
  PartialFile(const std::string& path, const HubFile& listed)
      : listed_(listed), file_(path, File::Mode::Append), digest_(listed), size_(file_.size()) {
    if (size_ > listed.size) restart();
    if (listed.size - size_ > file_.room()) {
      fail("the disk is too full for {}: it needs {} more bytes, and {} are free", path, listed.size - size_,
           file_.room());
    }
    if (size_ > 0) digest_.update(MappedFile(path).text());
  }

  int64_t size() const { return size_; }

  void append(std::string_view bytes) {
    file_.append(bytes);
    digest_.update(bytes);
    size_ += std::ssize(bytes);
  }

  void restart() {
    file_.clear();
    digest_ = Digest(listed_);
    size_ = 0;
  }

  // Empties the file if its contents are not the listed ones.
  bool verify() {
    if (digest_.finish() != listed_.hash()) {
      restart();
      return false;
    }
    file_.sync();
    return true;
  }

 private:
  const HubFile& listed_;
  File file_;
  Digest digest_;
  int64_t size_;
};

// Repeats `attempt` through broken connections until the file is whole, for as long as it keeps growing.
void fill(const PartialFile& partial, int64_t size, std::string_view subject,
          const std::function<void()>& attempt) {
  int64_t furthest = partial.size();
  for (int fruitless = 0; partial.size() < size;) {
    std::string reason = "the server sent too little";
    try {
      attempt();
    } catch (const ConnectionError& error) {
      reason = error.what();
    }
    if (partial.size() > furthest) {
      furthest = partial.size();
      fruitless = 0;
    } else if (++fruitless < kMaxFruitlessAttempts) {
      std::this_thread::sleep_for(kRetryPause * fruitless);
    } else {
      fail("the download of {} stopped at {} of {} bytes, and resumes on the next run: {}", subject,
           partial.size(), size, reason);
    }
  }
}

}  // namespace

RemoteRepository::RemoteRepository(std::string name)
    : name_(std::move(name)), endpoint_(hub_settings::endpoint()), token_(hub_settings::token()) {}

std::string RemoteRepository::latest_commit() const {
  const std::string url = fmt::format("{}/api/models/{}/revision/main", endpoint_, name_);
  return parse_commit(ask(url).text, url);
}

Listing RemoteRepository::list(const std::string& commit) const {
  const std::string url = fmt::format("{}/api/models/{}/tree/{}", endpoint_, name_, commit);
  Listing listing;
  std::string query = "?recursive=true&expand=false";
  for (int pages = 0; !query.empty(); ++pages) {
    if (pages == kMaxPages) fail("{} has more than {} pages of files", name_, kMaxPages);
    const Page page = ask(url + query);
    if (!parse_tree_page(page.text, url, listing)) fail_as_gated();
    query = page.next_query;
  }
  return listing;
}

void RemoteRepository::download(const std::string& commit, const std::string& path, const HubFile& file,
                                const std::string& partial_path, const ResolveOptions& options) const {
  const std::string url = fmt::format("{}/{}/resolve/{}/{}", endpoint_, name_, commit, url_path(path));
  const std::string subject = fmt::format("{} from {}", path, name_);
  PartialFile partial(partial_path, file);
  const auto attempt = [&] {
    bool is_first_piece = true;
    const auto receive = [&](const HttpResponse& response, std::string_view bytes) {
      if (std::exchange(is_first_piece, false) && response.status == 200 && partial.size() > 0) {
        partial.restart();  // The server ignored the range.
      }
      if (std::ssize(bytes) > file.size - partial.size()) {
        partial.restart();
        fail("the server sent more than the {} bytes of {}", file.size, subject);
      }
      partial.append(bytes);
      if (options.progress) options.progress({path, partial.size(), file.size});
    };
    check(http_get(request(url, partial.size()), receive), subject);
  };

  // What an earlier run left may be the damaged part, so a resumed download gets a second round.
  for (int rounds = partial.size() > 0 ? 2 : 1; rounds > 0; --rounds) {
    fill(partial, file.size, subject, attempt);
    if (partial.verify()) return;
  }
  fail("the download of {} does not have the hash {}, and was discarded", subject, file.hash());
}

RemoteRepository::Page RemoteRepository::ask(const std::string& url) const {
  Page page;
  const auto receive = [&](const HttpResponse& /*response*/, std::string_view bytes) {
    if (page.text.size() + bytes.size() > kMaxPageSize)
      fail("{} answers with over {} bytes", url, kMaxPageSize);
    page.text += bytes;
  };
  try {
    const HttpResponse response = http_get(request(url), receive);
    const bool is_unknown =
        response.status == 401 || response.status == 404;  // 401 hides private repositories.
    if (is_unknown && response.header("x-error-code") != "GatedRepo") {
      fail("'{}' is neither a file or folder here nor a model at {} ({})", name_, endpoint_,
           token_.empty() ? "a private model needs HF_TOKEN" : "or the token is not accepted for it");
    }
    check(response, name_);
    page.next_query = next_query(response.header("link"));
  } catch (const ConnectionError& error) {
    throw ConnectionError(fmt::format("cannot reach {} for {}: {}", endpoint_, name_, error.what()));
  }
  return page;
}

HttpRequest RemoteRepository::request(std::string url, int64_t first_byte) const {
  return {std::move(url), token_, first_byte, hub_settings::stall_seconds()};
}

void RemoteRepository::check(const HttpResponse& response, std::string_view subject) const {
  if (response.ok()) return;
  if (response.header("x-error-code") == "GatedRepo") fail_as_gated();
  const std::string detail = response.header("x-error-message");
  const std::string reason =
      fmt::format("HTTP status {}{}{}", response.status, detail.empty() ? "" : ": ", detail);
  if (response.status >= 500) throw ConnectionError(reason);
  fail("cannot download {}: {}", subject, reason);
}

void RemoteRepository::fail_as_gated() const {
  fail("{} is gated: ask for access at {}/{}, and set HF_TOKEN to a token of that account", name_, endpoint_,
       name_);
}

}  // namespace rondo::io
