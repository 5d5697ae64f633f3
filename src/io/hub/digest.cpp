#include "io/hub/digest.h"

#include <openssl/evp.h>

#include <array>

#include "base/fail.h"
#include "base/shared_library.h"

namespace rondo::io {
namespace {

struct Crypto {
  SharedLibrary library{{"libcrypto.so.3"}};
  decltype(&EVP_MD_CTX_new) open = library.function<decltype(EVP_MD_CTX_new)>("EVP_MD_CTX_new");
  decltype(&EVP_MD_CTX_free) close = library.function<decltype(EVP_MD_CTX_free)>("EVP_MD_CTX_free");
  decltype(&EVP_sha1) sha1 = library.function<decltype(EVP_sha1)>("EVP_sha1");
  decltype(&EVP_sha256) sha256 = library.function<decltype(EVP_sha256)>("EVP_sha256");
  decltype(&EVP_DigestInit) start = library.function<decltype(EVP_DigestInit)>("EVP_DigestInit");
  decltype(&EVP_DigestUpdate) update = library.function<decltype(EVP_DigestUpdate)>("EVP_DigestUpdate");
  decltype(&EVP_DigestFinal) finish = library.function<decltype(EVP_DigestFinal)>("EVP_DigestFinal");
};

const Crypto& crypto() {
  static const Crypto loaded;
  return loaded;
}

void check(int result) {
  if (result != 1) fail("OpenSSL cannot hash the download");
}

}  // namespace

Digest::Digest(const HubFile& file) : context_(crypto().open(), crypto().close) {
  const bool is_git_blob = file.sha256.empty();
  check(context_ ? crypto().start(context_.get(), is_git_blob ? crypto().sha1() : crypto().sha256()) : 0);
  if (is_git_blob) update(fmt::format("blob {}{}", file.size, '\0'));
}

void Digest::update(std::string_view bytes) {
  check(crypto().update(context_.get(), bytes.data(), bytes.size()));
}

std::string Digest::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned size = 0;
  check(crypto().finish(context_.get(), bytes.data(), &size));
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", bytes[i]);
  return hex;
}

}  // namespace rondo::io
