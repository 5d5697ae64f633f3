#include "io/hub/settings.h"

#include <algorithm>

#include "base/fail.h"
#include "base/files.h"
#include "base/strings.h"
#include "base/system.h"

namespace rondo::io::hub_settings {
namespace {

// Hugging Face's client expands "~", which shells do not in quotes or in .env files.
std::optional<std::string> path_setting(const char* name) {
  auto path = environment(name);
  if (path && path->starts_with("~/")) return home_directory() + path->substr(1);
  return path;
}

std::string home() {
  const auto chosen = path_setting("HF_HOME");
  return chosen ? *chosen : user_cache_directory() + "/huggingface";
}

}  // namespace

std::string cache_folder() {
  const auto chosen = path_setting("HF_HUB_CACHE");
  return chosen ? *chosen : home() + "/hub";
}

std::string endpoint() {
  std::string url = environment("HF_ENDPOINT").value_or("https://huggingface.co");
  if (!url.starts_with("https://") && !url.starts_with("http://")) {
    fail("HF_ENDPOINT must begin with https:// or http://, but is '{}'", url);
  }
  while (url.ends_with('/')) url.pop_back();
  return url;
}

std::string token() {
  std::string text = environment("HF_TOKEN").value_or("");
  if (text.empty()) {
    const auto chosen = path_setting("HF_TOKEN_PATH");
    const std::string path = chosen ? *chosen : home() + "/token";
    if (is_file(path)) text = read_file(path);
  }
  const std::string_view token = trim(text);
  if (std::any_of(token.begin(), token.end(), [](char c) { return c <= ' ' || c > '~'; })) {
    fail(
        "the Hugging Face token has a blank or a character that is not ASCII; check HF_TOKEN or the token "
        "file");
  }
  return std::string(token);
}

bool offline() {
  const std::string value = ascii_lower(environment("HF_HUB_OFFLINE").value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

int64_t stall_seconds() {
  return std::clamp<int64_t>(
      leading_integer(environment("HF_HUB_DOWNLOAD_TIMEOUT").value_or("")).value_or(30), 1, 3600);
}

}  // namespace rondo::io::hub_settings
