#include "server/openai/serve.h"

#include <fmt/core.h>

#include <filesystem>
#include <set>
#include <utility>

#include "base/fail.h"
#include "base/files.h"
#include "base/system.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/output.h"
#include "cli/serve_options.h"
#include "models/option_names.h"
#include "nn/distributed/world.h"
#include "server/openai/catalog.h"

namespace rondo::cli {
namespace {

using server::openai::Catalog;
using server::openai::ListedModel;
using server::openai::ServedModel;

bool is_on_disk(const std::string& path) { return is_file(path) || is_directory(path); }

// A file's stem, a folder's name, or a hub name as it was typed. Clients never learn a path.
std::string default_model_id(const std::string& source) {
  if (!is_on_disk(source)) return source;
  const std::filesystem::path path = std::filesystem::absolute(source).lexically_normal();
  if (is_file(source)) return path.stem();
  return path.has_filename() ? path.filename() : path.parent_path().filename();
}

ListedModel read_listing(const std::string& argument) {
  const size_t equals = argument.find('=');
  if (equals == std::string::npos || is_on_disk(argument)) return {default_model_id(argument), argument};
  return {argument.substr(0, equals), argument.substr(equals + 1)};
}

// Whatever must be downloaded is, so that no request waits for the hub.
std::vector<ListedModel> list_served_models(const ServeOptions& options) {
  std::vector<ListedModel> listed;
  for (const std::string& argument : options.models) {
    ListedModel& model = listed.emplace_back(read_listing(argument));
    model.path = fetch(model.path);
  }
  for (const std::string& argument : options.adapters) {
    ListedModel adapter = read_listing(argument);
    const size_t at = adapter.path == argument ? std::string::npos : adapter.id.find('@');
    adapter.base = at == std::string::npos ? listed[0].id : adapter.id.substr(at + 1);
    adapter.id = adapter.id.substr(0, at);
    listed.push_back(std::move(adapter));
  }
  return listed;
}

// The first option given that only a decoder takes.
std::optional<std::string_view> decoder_option(const ServeOptions& options) {
  if (options.model.kv_cache != CacheType::F16) return "--kv-cache";
  if (options.model.cache_tokens) return "--cache-tokens";
  if (!options.serving.speculate) return "--no-speculation";
  return placement_option(options.model.split);
}

void refuse_options_without_effect(const ServeOptions& options, const Catalog& catalog) {
  using server::openai::ModelKind;
  std::set<ModelKind> kinds;
  for (const ServedModel& model : catalog.models()) kinds.insert(model.kind());
  if (kinds.contains(ModelKind::Decoder)) return;
  if (const auto option = decoder_option(options))
    fail("{} applies to none of these models: it is for decoders, not for T5 or BERT", *option);
  if (options.model.context && !kinds.contains(ModelKind::EncoderDecoder))
    fail("--context applies to none of these models: a served BERT model keeps its own limit on a text");
}

void print_ready(const std::string& url, const Catalog& catalog, bool as_json) {
  note(fmt::format("Ready: clients use the base URL {0}/v1, and the chat page is at {0}/", url));
  if (!as_json) return print(url + "\n");
  std::vector<std::string> ids;
  for (const ServedModel& model : catalog.models()) ids.push_back(model.id());
  print_server_json(url, ids);
}

void load_and_serve(const ServeOptions& options) {
  ModelOptions loading = options.model;
  {
    const Device device = prepare_device(loading).device.value();
    announce(device);
    // Or "auto" would give the CPU after the GPU has failed.
    if (device_name(loading.device) == "auto") loading.device = device.info().id;
  }
  server::openai::ServingOptions serving = options.serving;
  serving.open_devices = [&] { return prepare_device(loading); };
  serving.log = note;

  server::ServerOptions http = {
      .port = options.port,
      .access = {.hosts = options.allowed_hosts,
                 .origins = options.allowed_origins,
                 .api_key = options.api_key.value_or(environment("RONDO_API_KEY").value_or(""))}};
  if (options.host) http.host = *options.host;

  const Catalog catalog(list_served_models(options));
  refuse_options_without_effect(options, catalog);
  server::openai::serve(catalog, serving, std::move(http),
                        [&](const std::string& url) { print_ready(url, catalog, options.json); });
}

}  // namespace

void serve(const ServeOptions& options) {
  if (distributed::is_one_of_several() && options.models.size() > 1)
    fail("under mpirun the ranks share one model, but {} are named", options.models.size());
  ModelOptions first = options.model;
  first.name = read_listing(options.models[0]).path;
  lead_or_follow(first, [&] { load_and_serve(options); });
}

}  // namespace rondo::cli
