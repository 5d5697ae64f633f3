#include "gpu/slang_session.h"

#include <slang.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

#include "base/fail.h"
#include "base/shared_library.h"
#include "base/system.h"
#include "gpu/cuda_prelude.h"

namespace rondo::gpu {
namespace {

// Part of the cache's key: raise it when a change to this file changes the code that comes out.
constexpr int kSetupVersion = 1;

// A session never forgets a module, so it is replaced after this many.
constexpr int kKernelsPerSession = 64;

// Devices that take turns each keep their parsed library.
constexpr size_t kSessionsKept = 4;

constexpr std::string_view kBuildPath = RONDO_SLANG_PATH;
constexpr std::string_view kVersionedName = kBuildPath.substr(kBuildPath.rfind('/') + 1);

// Holds one reference to a Slang object.
template <typename Interface>
class Owned {
 public:
  Owned() = default;
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { receive(); }

  // Drops the object, and gives the place where Slang can put another.
  Interface** receive() {
    if (object_ != nullptr) std::exchange(object_, nullptr)->release();
    return &object_;
  }
  Interface* get() const { return object_; }
  Interface* operator->() const { return object_; }

 private:
  Interface* object_ = nullptr;
};

SharedLibrary load_library() {
  try {
    if (const auto chosen = environment("RONDO_SLANG_LIBRARY")) return SharedLibrary({*chosen});
    const std::string name(kVersionedName);
    return SharedLibrary(
        {program_directory() + "/" + name, bundle_directory() + "/" + name, std::string(kBuildPath), name});
  } catch (const Error& error) {
    fail(
        "GPU kernels need the Slang compiler: put {} beside the program, or its path in RONDO_SLANG_LIBRARY "
        "({})",
        kVersionedName, error.what());
  }
}

const SharedLibrary& library() {
  static const SharedLibrary loaded = load_library();
  return loaded;
}

// Serves `import` from memory, so that a module is parsed when it is first needed and no file is read.
class ModuleFiles final : public ISlangFileSystem {
 public:
  explicit ModuleFiles(const std::vector<KernelSource>& modules) : modules_(modules) {}

  SlangResult loadFile(const char* path, ISlangBlob** contents) noexcept override {
    std::string name = path;
    name.erase(0, name.rfind('/') + 1);
    std::ranges::replace(name, '-', '_');  // Slang looks for module a_b in a-b.slang too.
    for (const KernelSource& module : modules_) {
      if (name != module.name + ".slang") continue;
      *contents = create_blob_(module.text.data(), module.text.size());
      return SLANG_OK;
    }
    return SLANG_E_NOT_FOUND;
  }

  void* castAs(const SlangUUID& id) noexcept override {
    const std::array known = {ISlangUnknown::getTypeGuid(), ISlangCastable::getTypeGuid(), getTypeGuid()};
    const auto same = [&](const SlangUUID& other) { return std::memcmp(&id, &other, sizeof(id)) == 0; };
    return std::ranges::any_of(known, same) ? this : nullptr;
  }

  SlangResult queryInterface(const SlangUUID& id, void** object) noexcept override {
    *object = castAs(id);
    return *object != nullptr ? SLANG_OK : SLANG_E_NO_INTERFACE;
  }

  // It outlives the session that uses it, so references need no counting.
  uint32_t addRef() noexcept override { return 1; }
  uint32_t release() noexcept override { return 1; }

 private:
  const std::vector<KernelSource>& modules_;
  decltype(slang_createBlob)* create_blob_ =
      library().function<decltype(slang_createBlob)>("slang_createBlob");
};

SlangCompileTarget target_format(Language language) {
  constexpr std::array kFormats = {SLANG_SPIRV, SLANG_CUDA_SOURCE, SLANG_WGSL, SLANG_METAL};
  return kFormats.at(static_cast<size_t>(language));
}

slang::CompilerOptionEntry option(slang::CompilerOptionName name, int value) {
  return {.name = name, .value = {.intValue0 = value}};
}

// One set of options, and the modules parsed under it.
class Session {
 public:
  Session(slang::IGlobalSession& global, std::shared_ptr<const SlangOptions> options)
      : options_(std::move(options)), files_(options_->library) {
    slang::TargetDesc target;
    target.format = target_format(options_->language);
    target.lineDirectiveMode = SLANG_LINE_DIRECTIVE_MODE_NONE;
    if (options_->language == Language::Spirv) {
      target.profile = global.findProfile("spirv_1_5");
      target.forceGLSLScalarBufferLayout = true;
    }
    // Drivers optimise for themselves, and Slang's optimiser is a second library.
    const std::array entries = {
        option(slang::CompilerOptionName::Optimization, SLANG_OPTIMIZATION_LEVEL_NONE),
        option(slang::CompilerOptionName::DiagnosticColor, SLANG_DIAGNOSTIC_COLOR_NEVER),
        // Arrays sized at link time are only missing from reflection, which we do not use.
        slang::CompilerOptionEntry{slang::CompilerOptionName::DisableWarning,
                                   {.kind = slang::CompilerOptionValueKind::String, .stringValue0 = "31010"}},
    };
    std::vector<slang::PreprocessorMacroDesc> macros;
    for (const auto& [name, value] : options_->defines) macros.push_back({name.c_str(), value.c_str()});

    slang::SessionDesc description;
    description.targets = &target;
    description.targetCount = 1;
    description.preprocessorMacros = macros.data();
    description.preprocessorMacroCount = std::ssize(macros);
    description.fileSystem = &files_;
    description.compilerOptionEntries = entries.data();
    description.compilerOptionEntryCount = entries.size();
    if (SLANG_FAILED(global.createSession(description, session_.receive())))
      fail("cannot start a Slang session");
  }

  const std::shared_ptr<const SlangOptions>& options() const { return options_; }
  bool is_full() const { return kernels_ >= kKernelsPerSession; }

  std::vector<std::byte> compile(const KernelSource& kernel) {
    Owned<slang::IBlob> diagnostics;
    const auto require = [&](bool succeeded) {
      if (succeeded) return;
      const bool explained = diagnostics.get() != nullptr;
      fail("cannot compile the kernel {}:\n{}", kernel.name,
           explained ? std::string_view(static_cast<const char*>(diagnostics->getBufferPointer()),
                                        diagnostics->getBufferSize())
                     : "Slang gave no reason");
    };

    // Slang would answer a name or path that it has seen with the module it loaded then.
    const std::string name = fmt::format("kernel{}", kernels_++);
    slang::IModule* module = session_->loadModuleFromSourceString(name.c_str(), (name + ".slang").c_str(),
                                                                  kernel.text.c_str(), diagnostics.receive());
    require(module != nullptr);

    Owned<slang::IEntryPoint> entry;
    require(SLANG_SUCCEEDED(
        module->findAndCheckEntryPoint("main", SLANG_STAGE_COMPUTE, entry.receive(), diagnostics.receive())));

    const std::array<slang::IComponentType*, 2> parts = {module, entry.get()};
    Owned<slang::IComponentType> program;
    require(SLANG_SUCCEEDED(session_->createCompositeComponentType(
        parts.data(), parts.size(), program.receive(), diagnostics.receive())));
    Owned<slang::IComponentType> linked;
    require(SLANG_SUCCEEDED(program->link(linked.receive(), diagnostics.receive())));
    Owned<slang::IBlob> code;
    require(SLANG_SUCCEEDED(linked->getEntryPointCode(0, 0, code.receive(), diagnostics.receive())));

    const auto* bytes = static_cast<const std::byte*>(code->getBufferPointer());
    return {bytes, bytes + code->getBufferSize()};
  }

 private:
  std::shared_ptr<const SlangOptions> options_;
  ModuleFiles files_;
  Owned<slang::ISession> session_;
  int kernels_ = 0;
};

// A Slang, for one thread at a time.
class Instance {
 public:
  Instance() {
    const SlangGlobalSessionDesc description;
    const auto create =
        library().function<decltype(slang_createGlobalSession2)>("slang_createGlobalSession2");
    if (SLANG_FAILED(create(&description, global_.receive()))) fail("cannot start the Slang compiler");
    global_->setLanguagePrelude(SLANG_SOURCE_LANGUAGE_CUDA, kCudaPrelude);
  }

  std::vector<std::byte> compile(const std::shared_ptr<const SlangOptions>& options,
                                 const KernelSource& kernel) {
    // After a failure the session is dropped: it would remember that a library module failed, but not why.
    std::unique_ptr<Session> session = take_session(options);
    std::vector<std::byte> code = session->compile(kernel);
    if (!session->is_full()) sessions_.push_back(std::move(session));
    if (sessions_.size() > kSessionsKept) sessions_.erase(sessions_.begin());
    return code;
  }

 private:
  std::unique_ptr<Session> take_session(const std::shared_ptr<const SlangOptions>& options) {
    const auto kept = std::ranges::find(sessions_, options, &Session::options);
    if (kept == sessions_.end()) return std::make_unique<Session>(*global_.get(), options);
    std::unique_ptr<Session> session = std::move(*kept);
    sessions_.erase(kept);
    return session;
  }

  Owned<slang::IGlobalSession> global_;
  std::vector<std::unique_ptr<Session>> sessions_;  // The most recently used last.
};

// Lends idle instances, and starts one when there is none.
class Pool {
 public:
  std::shared_ptr<Instance> borrow() {
    std::unique_ptr<Instance> instance = take_idle();
    if (!instance) instance = std::make_unique<Instance>();
    return {instance.release(), [this](Instance* returned) {
              const std::scoped_lock lock(mutex_);
              idle_.emplace_back(returned);
            }};
  }

 private:
  std::unique_ptr<Instance> take_idle() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return nullptr;
    std::unique_ptr<Instance> instance = std::move(idle_.back());
    idle_.pop_back();
    return instance;
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<Instance>> idle_;
};

}  // namespace

std::string slang_identity() {
  return fmt::format("{} {} {}", environment("RONDO_SLANG_LIBRARY").value_or(std::string(kVersionedName)),
                     kSetupVersion, kCudaPrelude);
}

std::vector<std::byte> compile_with_slang(const std::shared_ptr<const SlangOptions>& options,
                                          const KernelSource& kernel) {
  // Never destroyed: at exit, Slang's own statics go first.
  static Pool& pool = *new Pool;
  return pool.borrow()->compile(options, kernel);
}

}  // namespace rondo::gpu
