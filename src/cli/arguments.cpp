// The only file that includes CLI11, which is slow to compile.

#include "cli/arguments.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cmath>
#include <memory>

#include "base/fail.h"
#include "base/strings.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/option_values.h"
#include "cli/output.h"
#include "cli/serve_options.h"
#include "cli/sphere_options.h"
#include "models/option_names.h"
#include "runtime/device_choice.h"

namespace rondo::cli {
namespace {

using Action = std::function<void()>;

constexpr int64_t kMaxCount = INT32_MAX;
constexpr int kMaxThreads = 1024;

// An option with one value. An Error from `take` is bad usage.
CLI::Option* add(CLI::App& app, const std::string& names, const std::string& placeholder,
                 const std::string& help, const std::function<void(const std::string&)>& take) {
  const auto checked = [names, take](const std::string& text) {
    try {
      take(text);
    } catch (const Error& error) {
      throw CLI::ValidationError(names.substr(names.rfind(',') + 1), error.what());
    }
  };
  return app.add_option_function<std::string>(names, checked, help)->type_name(placeholder);
}

CLI::Option* add_text(CLI::App& app, const std::string& names, const std::string& placeholder,
                      const std::string& help, std::optional<std::string>& value) {
  return add(app, names, placeholder, help, [&value](const std::string& text) { value = text; });
}

// Values for a shell to offer. They become the option's type, "{a,b}", while help keeps the placeholder.
void offer(CLI::Option* option, const std::vector<std::string>& choices) {
  option->option_text(option->get_type_name())->type_name("{" + CLI::detail::join(choices) + "}");
}

template <typename Table>
std::vector<std::string> names_in(const Table& table) {
  std::vector<std::string> names;
  names.reserve(table.size());
  for (const auto& entry : table) names.emplace_back(entry.name);
  return names;
}

// An option that takes one of `choices`, in either case. The first is the default, and `take` gets an index.
CLI::Option* add_choice(CLI::App& app, const std::string& name, const std::string& placeholder,
                        const std::string& subject, const std::vector<std::string>& choices,
                        const std::function<void(size_t)>& take) {
  const std::string listed =
      fmt::format("{} or {}", fmt::join(choices.begin(), choices.end() - 1, ", "), choices.back());
  const std::string help = fmt::format("{}: {} (default {})", subject, listed, choices.front());
  CLI::Option* option = add(app, name, placeholder, help, [=](const std::string& text) {
    const auto found = std::ranges::find(choices, ascii_lower(text));
    if (found == choices.end()) fail("expected {}, got '{}'", listed, text);
    take(found - choices.begin());
  });
  offer(option, choices);
  return option;
}

template <typename Target>
CLI::Option* add_count(CLI::App& app, const std::string& names, const std::string& help, Target& value,
                       int64_t lowest) {
  return add(app, names, "N", help,
             [&value, lowest](const std::string& text) { value = parse_integer(text, lowest, kMaxCount); });
}

void add_counts(CLI::App& app, const std::string& names, const std::string& help,
                std::vector<int64_t>& values) {
  add(app, names, "N,...", fmt::format("{} (default {})", help, values[0]),
      [&values](const std::string& text) {
        values.clear();
        for (const std::string_view item : split_list(text, ','))
          values.push_back(parse_integer<int64_t>(item, 0, kMaxCount));
      })
      ->multi_option_policy(CLI::MultiOptionPolicy::Join)
      ->delimiter(',');
}

void add_model_name(CLI::App& app, std::string& name) {
  app.add_option("MODEL", name,
                 "A GGUF file, a Hugging Face folder, or a hub name: owner/name or owner/name:Q4_K_M")
      ->type_name("")
      ->required();
}

void add_device(CLI::App& app, std::optional<std::string>& device) {
  const std::string help = device_forms() + " (default: $RONDO_DEVICE, or auto)";
  std::vector<std::string> choices = device_types();
  choices.insert(choices.begin(), "auto");
  offer(add_text(app, "--device", "NAME", help, device), choices);
}

void add_threads(CLI::App& app, std::optional<int>& threads) {
  add(app, "--threads", "N", "CPU threads (default: one for each core)",
      [&threads](const std::string& text) { threads = parse_integer(text, 1, kMaxThreads); });
}

// An option that may be given several times, with one value each.
CLI::Option* add_repeated(CLI::App& app, const std::string& names, const std::string& placeholder,
                          const std::string& help, const std::function<void(const std::string&)>& take) {
  return add(app, names, placeholder, help + "; may be repeated", take)->trigger_on_parse();
}

// `value` becomes the number times `unit`.
void add_rate(CLI::App& app, const std::string& name, const std::string& help, double unit, double& value) {
  add(app, name, "X", help, [&value, unit](const std::string& text) {
    value = parse_number<double>(text).value_or(0) * unit;
    if (!std::isfinite(value) || value < 1) fail("expected a positive number, got '{}'", text);
  });
}

void add_loading(CLI::App& app, ModelOptions& model, const std::string& context_help) {
  add_device(app, model.device);
  add_threads(app, model.threads);
  add_count(app, "--context", context_help, model.context, 1);
  offer(add(app, "--quantize", "TYPE", "Quantise the weights while loading: q8_0 or q4_0",
            [&model](const std::string& text) { model.quantize = parse_quantize(text); }),
        {"q8_0", "q4_0"});
}

void add_model(CLI::App& app, ModelOptions& model, const std::string& context_help) {
  add_model_name(app, model.name);
  add_loading(app, model, context_help);
}

void add_kv_cache(CLI::App& app, ModelOptions& model) {
  offer(add(app, "--kv-cache", "TYPE", "How to keep keys and values: f16 (default), q8_0, q4_0 or turboquant",
            [&model](const std::string& text) { model.kv_cache = parse_cache_type(text); }),
        {"f16", "q8_0", "q4_0", "turboquant"});
}

CLI::Option* add_lora(CLI::App& app, ModelOptions& model) {
  return add_text(app, "--lora", "FILE", "A LoRA adapter: a PEFT folder, or a GGUF file", model.lora);
}

void add_split(CLI::App& app, ModelOptions& model) {
  const std::string group = "Fitting the machine (--device also takes a list, such as cuda:0,cuda:1)";
  SplitOptions& split = model.split;
  const auto add_layers = [&](const std::string& name, const std::string& help,
                              std::optional<int64_t>& value) {
    return add(app, name, "N|all", help,
               [&value](const std::string& text) {
                 value = text == "all" ? kMaxCount : parse_integer<int64_t>(text, 0, kMaxCount);
               })
        ->group(group);
  };
  CLI::Option* gpu_layers = add_layers(
      "--gpu-layers", "Layers on GPUs; the rest run on the CPU (default: as many as fit)", split.gpu_layers);
  add_layers("--cpu-experts,--cpu-mlps",
             "Layers whose experts or MLP run on the CPU (default: as few as must)", split.cpu_experts);
  add(app, "--split", "X,...", "Each device's share of the layers (default: by free memory)",
      [&split](const std::string& text) {
        for (const std::string_view item : split_list(text, ',')) {
          const double share = parse_number<double>(item).value_or(-1);
          if (!(share >= 0 && share <= 1e18)) fail("expected numbers such as 3,1, got '{}'", text);
          split.shares.push_back(share);
        }
      })
      ->group(group)
      ->excludes(gpu_layers);
  add(app, "--memory-limit", "SIZE", "The most to take of each named device, such as 6GiB",
      [&split](const std::string& text) { split.memory_limit = parse_byte_count(text); })
      ->group(group);
}

// A command whose model may be split over the ranks of mpirun.
template <typename Options, void (*Command)(const Options&)>
void over_ranks(const Options& options) {
  lead_or_follow(options.model, [&] { Command(options); });
}

void add_sampling(CLI::App& app, Sampling& sampling) {
  const std::string group = "Sampling (defaults come from the model's files)";
  const auto add_real = [&](const std::string& name, const std::string& help, std::optional<double>& value) {
    add(app, name, "X", help, [&sampling, &value](const std::string& text) {
      value = parse_number<double>(text);
      if (!value) fail("expected a number, got '{}'", text);
      sampling.validate();
    })->group(group);
  };
  add_real("--temperature", "0 always takes the likeliest token", sampling.temperature);
  add_count(app, "--top-k", "Keep the N likeliest tokens; 0 keeps all", sampling.top_k, 0)->group(group);
  add_real("--top-p", "Keep the likeliest tokens that together have this probability", sampling.top_p);
  add_real("--min-p", "Drop tokens less likely than this share of the likeliest", sampling.min_p);
  add_real("--repeat-penalty", "Above 1, discourages tokens that have already appeared",
           sampling.repeat_penalty);
  add(app, "--seed", "N", "Makes the answer repeatable", [&sampling](const std::string& text) {
    sampling.seed = parse_integer<uint64_t>(text, 0, UINT64_MAX);
  })->group(group);
}

void describe(CLI::App& app, RunOptions& options) {
  add_model(app, options.model, "Tokens of prompt and answer together (default: the model's, within memory)");
  add_kv_cache(app, options.model);
  add_split(app, options.model);
  add_lora(app, options.model);
  add_text(app, "PROMPT", "", "Without one, reads standard input, or chats on a terminal", options.prompt);
  CLI::Option* raw =
      app.add_flag("--raw", options.raw, "Continue the prompt as it stands, without the chat template");
  add_text(app, "--system", "TEXT", "The system prompt", options.system)->excludes(raw);
  add_count(app, "-n,--max-tokens", "The most tokens in an answer (default: until the context is full)",
            options.max_tokens, 0);
  CLI::Option* grammar =
      app.add_option("--grammar", options.grammar_file, "Make the answer follow this GBNF grammar")
          ->type_name("FILE");
  app.add_option("--schema", options.schema_file, "Make the answer JSON that fits this JSON Schema")
      ->type_name("FILE")
      ->excludes(grammar);
  app.add_flag("--no-speculation", options.no_speculation, "Do not guess tokens from earlier text");
  app.add_option("--stop", options.stop, "End the answer before this text; may be repeated")
      ->type_name("TEXT")
      ->allow_extra_args(false)
      ->check([](const std::string& text) { return std::string(text.empty() ? "the text is empty" : ""); });
  add_sampling(app, options.sampling);
}

void describe(CLI::App& app, ServeOptions& options) {
  server::openai::ServingOptions& serving = options.serving;
  const auto add_list = [&](const std::string& name, const std::string& placeholder, const std::string& help,
                            std::vector<std::string>& values) {
    return add_repeated(app, name, placeholder, help,
                        [&values](const std::string& text) { values.push_back(text); });
  };
  app.add_option("MODEL", options.models,
                 "A GGUF file, a Hugging Face folder or a hub name; NAME=MODEL sets what requests call it")
      ->type_name("")
      ->required();
  add_loading(app, options.model,
              "Tokens of one prompt and its answer (default: the model's, within memory)");
  add_kv_cache(app, options.model);
  add_split(app, options.model);
  add_count(app, "--cache-tokens",
            "Tokens in a model's KV cache, which its answers share (default: by free memory)",
            options.model.cache_tokens, 1);
  add_list("--lora", "[NAME[@MODEL]=]FILE",
           "An adapter that requests may name, by default for the first model", options.adapters);
  add(app, "--parallel", "N",
      fmt::format("Answers that a model writes at once (default {})", serving.parallel),
      [&serving](const std::string& text) {
        serving.parallel = parse_integer<int64_t>(text, 1, ServeOptions::kMaxParallel);
      });
  add_count(app, "--queue", fmt::format("Answers that may wait beyond those (default {})", serving.queue),
            serving.queue, 0);
  add_count(app, "--max-loaded", fmt::format("Models in memory at once (default {})", serving.max_loaded),
            serving.max_loaded, 1);
  add(app, "--idle-timeout", "SECONDS",
      fmt::format("Unload a model that is unused this long; 0 never does (default {})",
                  serving.idle_timeout.count()),
      [&serving](const std::string& text) {
        serving.idle_timeout = std::chrono::seconds(parse_integer(text, 0, INT32_MAX));
      });
  app.add_flag_callback(
      "--no-speculation", [&serving] { serving.speculate = false; },
      "Do not guess tokens from repeats of earlier text");

  const std::string group = "Network";
  add_text(app, "--host", "ADDRESS", "Where to listen (default 127.0.0.1)", options.host)->group(group);
  add(app, "--port", "N", fmt::format("0 takes any that is free (default {})", options.port),
      [&options](const std::string& text) { options.port = parse_integer(text, 0, 65535); })
      ->group(group);
  add(app, "--api-key", "KEY", "Requests must bear this key (default: $RONDO_API_KEY, or none)",
      [&options](const std::string& text) {
        if (text.empty()) fail("the key is empty");
        options.api_key = text;
      })
      ->group(group);
  add_list("--allow-host", "NAME", "A host name by which clients reach the server, or *",
           options.allowed_hosts)
      ->group(group);
  add_list("--allow-origin", "ORIGIN", "A web site that may call the server, or *", options.allowed_origins)
      ->group(group);
}

void describe(CLI::App& app, TokenizeOptions& options) {
  add_model_name(app, options.model);
  add_text(app, "TEXT", "", "Without it, reads standard input", options.text);
}

void describe(CLI::App& app, EmbedCommand& options) {
  add_model(app, options.model, "The most tokens in a text (default: the model's limit)");
  // CLI11 splits an extra argument in brackets at its commas, so all are expected, and none is required.
  app.add_option("TEXT", options.texts, "Without any, each line of standard input is a text")
      ->type_name("")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->expected(CLI::detail::expected_max_vector_size - 1, CLI::detail::expected_max_vector_size)
      ->allow_extra_args(false);
  CLI::Option* query =
      add_text(app, "--query", "TEXT", "With a cross-encoder: score each text against this", options.query);
  app.add_flag("--truncate", options.truncate, "Cut a text that passes the limit, instead of failing");
  app.add_flag_function(
         "--normalize,!--no-normalize", [&options](int64_t count) { options.normalize = count > 0; },
         "Give each embedding a length of one (default: as the model's files say)")
      ->excludes(query);
  app.add_flag("--plan", options.plan, "Also list the kernels of the last batch, on standard error");
}

void describe(CLI::App& app, PerplexityOptions& options) {
  add_model(app, options.model, "Tokens in each chunk of the text (default 512)");
  add_kv_cache(app, options.model);
  add_split(app, options.model);
  add_lora(app, options.model);
  app.add_option("FILE", options.file, "UTF-8 text")->type_name("")->required();
}

void describe(CLI::App& app, FinetuneOptions& options) {
  TrainingOptions& training = options.training;
  const auto add_positive = [&](const std::string& names, const std::string& help, auto& value) {
    add(app, names, "X", help, [&value](const std::string& text) {
      const double number = parse_number<double>(text).value_or(0);
      if (!(number > 0 && number <= 1e6)) fail("expected a positive number up to 1e6, got '{}'", text);
      value = number;
    });
  };
  add_model(app, options.model, "The most tokens in an example (default: the model's, up to 2048)");
  app.add_option("DATA", options.data, "JSON lines of messages, of prompt and completion, or of text")
      ->type_name("")
      ->required();
  add(app, "-o,--output", "DIR", "The new folder for the adapter (default adapter)",
      [&options](const std::string& text) {
        if (text.empty()) fail("the name is empty");
        options.output = text;
      });
  add_count(app, "--rank", "Of the adapter (default 8)", training.rank, 1);
  add_positive("--alpha", "The adapter is scaled by alpha / rank (default: twice the rank)", training.alpha);
  app.add_option("--targets", training.targets,
                 "Layers to adapt, such as q_proj,v_proj (default: all linear ones)")
      ->type_name("NAME,...")
      ->allow_extra_args(false)
      ->delimiter(',');
  add_positive("--lr,--learning-rate", "At the first step; it falls to zero (default 2e-4)",
               training.learning_rate);
  CLI::Option* epochs =
      add_count(app, "--epochs", "Passes over the examples (default 1)", training.epochs, 1);
  add_count(app, "--steps", "Updates to make, in place of --epochs", training.steps, 1)->excludes(epochs);
  add_count(app, "--batch", "Examples in each step (default 4)", training.batch, 1);
  add(app, "--seed", "N", "Of the adapter's start and the examples' order (default 0)",
      [&training](const std::string& text) { training.seed = parse_integer<uint64_t>(text, 0, UINT64_MAX); });
}

void describe(CLI::App& app, InspectOptions& options) {
  add_model(app, options.model, "The context that the plan is for (default: as for run)");
  add_kv_cache(app, options.model);
  add_split(app, options.model);
  add_lora(app, options.model)
      ->needs(
          app.add_flag("--plan", options.plan, "Load the model, and list the kernels of one decoding step"));
}

void describe(CLI::App& app, ConvertCommandOptions& options) {
  add_model_name(app, options.model);
  app.add_option("OUT", options.output, "The GGUF file to write")
      ->type_name("")
      ->required()
      ->check([](const std::string& text) { return std::string(text.empty() ? "the name is empty" : ""); });
  const std::vector<std::string> types = {"f16", "bf16", "q8_0", "q4_0"};
  add_choice(app, "--quantize", "TYPE", "The type of the matrices", types,
             [&options, types](size_t i) { options.type = parse_dtype(types[i]); });
  add_threads(app, options.threads);
}

void describe(CLI::App& app, BenchOptions& options) {
  add_model(app, options.model, "Tokens of KV cache (default: just enough for each test)");
  add_kv_cache(app, options.model);
  add_split(app, options.model);
  add_lora(app, options.model);
  add_counts(app, "-p,--n-prompt", "Prompt tokens to read; 0 skips the test", options.prefill);
  add_counts(app, "-n,--n-gen", "Tokens to generate; 0 skips the test", options.decode);
  add_counts(app, "-d,--n-depth", "Tokens already in the cache", options.depths);
  add_count(app, "-r,--repetitions", "Runs of each test, of which the best counts (default 5)",
            options.repeats, 1);
  add_counts(app, "--parallel", "Sequences that decode at once", options.parallel);
  app.add_flag("--profile", options.profile, "Also time each step of the plans");
  add_text(app, "--trace", "FILE", "Profile, and write the steps as a trace that Perfetto opens",
           options.trace);
  add_rate(app, "--peak-bandwidth",
           "The device's GB/s, for the profile (default: its own figure, or measured)", 1e9,
           options.peak_bytes_per_second);
  add_rate(app, "--peak-flops", "The device's TFLOP/s in f16, likewise", 1e12, options.peak_flops_per_second);
}

void add_picture_options(CLI::App& app, SphereOptions& options) {
  using View = sphere::FigureStyle::View;
  sphere::FigureStyle& style = options.style;
  const std::string group = "Pictures and movies";
  const auto option = [&](const std::string& name, const std::string& placeholder, const std::string& help,
                          const std::function<void(const std::string&)>& take) {
    return add(app, name, placeholder, help, take)->group(group);
  };
  option("--field", "NAME", "Draw this field (default: all, or in a sweep the first); may be repeated",
         [&style](const std::string& text) { style.fields.push_back(text); })
      ->trigger_on_parse();
  add_choice(app, "--projection", "NAME", "How to show the sphere", {"globe", "map", "mollweide"},
             [&style](size_t i) {
               style.view = std::array{View::Globe, View::Map, View::Mollweide}[i];
             })
      ->group(group);
  CLI::Option* colormap =
      option("--colormap", "NAME", "viridis, plasma, inferno, coolwarm, jet or grayscale (default viridis)",
             [&style](const std::string& text) { style.colormap = sphere::find_colormap(text).name; });
  offer(colormap, names_in(sphere::colormaps()));
  option("--range", "LOW,HIGH", "The ends of the colour bar (default: the field's extremes)",
         [&style](const std::string& text) {
           const auto [low, high] = parse_real_pair(text);
           if (static_cast<float>(low) >= static_cast<float>(high))
             fail("expected LOW below HIGH, got '{}'", text);
           style.range = {low, high};
         });
  option("--size", "N", "The width of each panel, in pixels",
         [&style](const std::string& text) { style.size = parse_integer(text, 32, 4096); });
  option("--camera", "LAT,LON", "The point of the globe in the middle, in degrees (default 25,-65)",
         [&style](const std::string& text) {
           std::tie(style.latitude, style.longitude) = parse_real_pair(text);
           if (std::abs(style.latitude) > 90) fail("expected a latitude from -90 to 90, got '{}'", text);
         });
  option("--rotate", "DEGREES", "Turn the globe by this much during the movie",
         [&options](const std::string& text) { options.rotation = parse_real(text); });
  option("--fps", "N", "The movie's frames a second (default 30)",
         [&options](const std::string& text) { options.frames_per_second = parse_integer(text, 1, 240); });
}

// An option that would have no effect is bad usage.
void check_sphere_options(const CLI::App& app, const SphereOptions& options) {
  using Kind = SphereOutput::Kind;
  const auto require = [&](bool met, const std::string& what, const std::vector<std::string>& names) {
    for (const std::string& name : names)
      if (!met && app.count(name) > 0) throw CLI::ValidationError(name + " needs " + what);
  };
  const auto writes = [&](Kind kind) {
    return std::ranges::count(options.outputs, kind, &SphereOutput::kind) > 0;
  };
  if (!options.file && !options.resume) throw CLI::RequiredError("FILE.m or --resume");
  for (const std::string name : {"--steps", "--sweep", "--output", "--plan", "--json"})
    if (options.view && app.count(name) > 0) throw CLI::ExcludesError("--view", name);
  for (const std::string name :
       {"--steps", "--sweep", "--output", "--plan", "--json", "--view", "--resume", "--device"})
    if (options.export_web && app.count(name) > 0) throw CLI::ExcludesError("--export-web", name);
  if (options.export_web && options.export_web->empty())
    throw CLI::ValidationError("--export-web needs a folder");
  require(options.view, "--view", {"--port"});
  require(options.view || options.export_web || writes(Kind::Png) || writes(Kind::Mp4),
          "--view, --export-web, or an --output that is .png or .mp4", {"--colormap"});
  require(writes(Kind::Netcdf) || writes(Kind::Mp4), "an --output that is .nc or .mp4", {"--every"});
  require(writes(Kind::Png) || writes(Kind::Mp4), "an --output that is .png or .mp4",
          {"--field", "--projection", "--range", "--size", "--camera"});
  require(writes(Kind::Mp4), "an --output that is .mp4", {"--rotate", "--fps"});
  require(options.style.view == sphere::FigureStyle::View::Globe, "the projection globe",
          {"--camera", "--rotate"});
}

void describe(CLI::App& app, SphereOptions& options) {
  add_text(app, "FILE.m", "", "The model, which defines init and step", options.file);
  add(app, "--lmax", "N", "The highest degree (default 63)",
      [&options](const std::string& text) { options.lmax = parse_integer<int64_t>(text, 1, kMaxCount); });
  add(app, "--steps", "N", fmt::format("Steps to take (default {})", SphereOptions::kDefaultSteps),
      [&options](const std::string& text) {
        options.steps = parse_integer<int64_t>(text, 0, SphereOptions::kMostSteps);
      });
  add_repeated(app, "--set", "NAME=VALUE", "A parameter of the model or the geometry",
               [&options](const std::string& text) { add_assignment(text, options); });
  add_text(app, "--preset", "NAME", "Values that the model declares under this name", options.preset);
  add(app, "--seed", "N", "Of the noise (default 1)",
      [&options](const std::string& text) { options.seed = parse_integer<uint32_t>(text, 0, UINT32_MAX); });
  add_text(app, "--geometry", "FILE.m", "The surface, in place of the unit sphere", options.geometry);
  add_repeated(app, "--sweep", "NAME=VALUES", "A run for each of A,B,... or FIRST:STEP:LAST, in one batch",
               [&options](const std::string& text) { add_sweep_axis(text, options); });
  add_repeated(app, "-o,--output", "FILE", "Write NetCDF (.nc), a picture (.png) or a movie (.mp4)",
               [&options](const std::string& text) { add_output(text, options); });
  add_count(app, "--every",
            "Steps between frames (default: the last alone in .nc, and up to 250 frames in .mp4)",
            options.every, 1);
  add_text(app, "--resume", "FILE.nc", "Continue from the last frame of this output", options.resume);
  app.add_flag("--plan", options.plan, "List the kernels of one step, with their source lines");
  app.add_flag("--view", options.view, "Watch and steer the run on a page in the browser");
  add(app, "--port", "N", "The page's port on 127.0.0.1 (default: any that is free)",
      [&options](const std::string& text) { options.port = parse_integer(text, 0, 65535); });
  add_text(app, "--export-web", "DIR", "Write that page as static files, to run on each visitor's GPU",
           options.export_web);
  add_device(app, options.device);
  add_threads(app, options.threads);
  add_picture_options(app, options);
  app.parse_complete_callback([&app, &options] { check_sphere_options(app, options); });
}

void describe(CLI::App& app, TuneOptions& options) {
  add_device(app, options.device);
  app.add_flag("--reset", options.reset, "Forget the device's stored settings instead");
}

void describe(CLI::App& app, ExportOptions& options) {
  app.add_option("DIR", options.folder, "The folder to write to")
      ->type_name("")
      ->required()
      ->check([](const std::string& text) { return std::string(text.empty() ? "the name is empty" : ""); });
  add_choice(app, "--target", "NAME", "The kernels' language", names_in(gpu::kExportTargets),
             [&options](size_t i) { options.target = gpu::kExportTargets[i]; });
  app.add_option("--only", options.only, "Write only the kernel of this name; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
}

void describe(CLI::App& /*app*/, DevicesOptions& /*options*/) {}

// Once its arguments are parsed, the command becomes `chosen`.
template <typename Options>
void add_command(CLI::App& app, const std::string& name, const std::string& help,
                 void (*command)(const Options&), Action& chosen) {
  const auto options = std::make_shared<Options>();
  CLI::App& subcommand = *app.add_subcommand(name, help)->group("Commands");
  describe(subcommand, *options);
  subcommand.add_flag("--json", options->json, "Print the results as one JSON object");
  subcommand.callback([&chosen, command, options] { chosen = [command, options] { command(*options); }; });
}

OptionOutline outline_of(const CLI::Option& option) {
  using Value = OptionOutline::Value;
  OptionOutline outline = {.help = option.get_description()};
  for (const std::string& name : option.get_snames()) outline.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) outline.names.push_back("--" + name);
  if (option.get_items_expected_max() == 0) return outline;

  const std::string type = option.get_type_name();
  outline.value = type.find("FILE") != std::string::npos ? Value::File
                  : type == "DIR"                        ? Value::Folder
                                                         : Value::Text;
  if (type.starts_with('{')) {
    outline.value = Value::Choice;
    outline.choices = CLI::detail::split(type.substr(1, type.size() - 2), ',');
  }
  return outline;
}

CommandOutline outline_of(const CLI::App& app, const std::string& name) {
  CommandOutline outline = {.name = name, .help = app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_positional()) {
      outline.takes_files = true;  // Each command's first argument may be a path.
    } else {
      outline.options.push_back(outline_of(*option));
    }
  }
  for (const CLI::App* command : app.get_subcommands({}))
    outline.commands.push_back(outline_of(*command, name + " " + command->get_name()));
  return outline;
}

void add_completion(CLI::App& app, Action& chosen) {
  CLI::App& completion =
      *app.add_subcommand("completion", "Print a script that completes commands in a shell");
  completion.group("Commands")->require_subcommand(1);
  const auto add_shell = [&](const std::string& shell, std::string (*script)(const CommandOutline&)) {
    completion.add_subcommand(shell, "The script for " + shell)
        ->group("Commands")
        ->callback([&app, &chosen, script] {
          chosen = [text = script(outline_of(app, app.get_name()))] { print(text); };
        });
  };
  add_shell("bash", bash_completion);
  add_shell("zsh", zsh_completion);
  add_shell("fish", fish_completion);
}

// CLI11 lists the words that it did not expect backwards, and does not say which commands there are.
std::string usage_mistake(const CLI::App& app, const CLI::ParseError& error) {
  const CLI::App* innermost = &app;
  std::string path = app.get_name();
  while (!innermost->get_subcommands().empty()) {
    innermost = innermost->get_subcommands()[0];
    path += " " + innermost->get_name();
  }
  std::vector<std::string> commands;
  for (const CLI::App* command : innermost->get_subcommands({})) commands.push_back(command->get_name());
  std::vector<std::string> unexpected = app.remaining(true);
  std::erase(unexpected, "--");

  std::string cause = error.what();
  if (!commands.empty()) {
    cause = fmt::format("expected one of {}", fmt::join(commands, ", "));
    if (!unexpected.empty()) cause += fmt::format("; got '{}'", unexpected[0]);
  } else if (dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr) {
    cause = fmt::format("did not expect '{}'", fmt::join(unexpected, "', '"));
  }
  return fmt::format("{} (see `{} --help`)", cause, path);
}

}  // namespace

Action parse_arguments(int argc, const char* const* argv) {
  CLI::App app("Runs language models and simulations on your GPU or CPU.", "rondo");
  app.set_version_flag("--version", "rondo " RONDO_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  Action chosen;
  add_command(app, "run", "Answer a prompt, or chat", over_ranks<RunOptions, run>, chosen);
  add_command(app, "serve", "Answer OpenAI's clients over HTTP, and show a chat page", serve, chosen);
  add_command(app, "tokenize", "Print the token ids of a text", tokenize, chosen);
  add_command(app, "embed", "Turn texts into vectors, or score them against a query", embed, chosen);
  add_command(app, "perplexity", "Measure how well a model predicts a text",
              over_ranks<PerplexityOptions, perplexity>, chosen);
  add_command(app, "finetune", "Train a LoRA adapter for a model", finetune, chosen);
  add_command(app, "inspect", "List a model's settings and tensors, or its plan",
              over_ranks<InspectOptions, inspect>, chosen);
  add_command(app, "convert", "Write a model as one GGUF file, and quantise it", convert, chosen);
  add_command(app, "bench", "Measure tokens a second", over_ranks<BenchOptions, bench>, chosen);
  add_command(app, "sphere", "Solve a model file's equations on a sphere or a surface", simulate_sphere,
              chosen);
  add_command(app, "devices", "List the devices", devices, chosen);
  add_command(app, "tune", "Find and keep the fastest kernel settings for a GPU", tune, chosen);
  CLI::App& kernels =
      *app.add_subcommand("kernels", "Export the GPU kernels")->group("Commands")->require_subcommand(1);
  add_command(kernels, "export", "Write the standard set of kernels, one to a file", export_kernels, chosen);
  add_completion(app, chosen);

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion& version) {
    return [text = std::string(version.what())] { print(text + "\n"); };
  } catch (const CLI::CallForHelp&) {
    return [text = app.help()] { print(text); };
  } catch (const CLI::ParseError& error) {
    throw UsageError(usage_mistake(app, error));
  }
  if (!chosen) throw UsageError("a command is required\n\n" + app.help());
  return chosen;
}

}  // namespace rondo::cli
