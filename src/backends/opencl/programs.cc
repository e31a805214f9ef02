#include "backends/opencl/programs.h"

#include <utility>

#include "backends/opencl/sources.h"

namespace slipstream::opencl {
namespace {

std::string_view source_of(std::string_view name) {
  for (const SourceFile& file : source_files()) {
    if (file.name == name) return file.text;
  }
  fail("there is no kernel named ", name);
}

std::string assemble(std::string_view kernel, const std::string& defines) {
  const std::string_view own = source_of(kernel);
  const bool has_epilogue = own.find("FINISH(") != std::string_view::npos;
  return text(defines, source_of("enums"), source_of("common"), has_epilogue ? source_of("epilogue") : "", own);
}

}  // namespace

std::string identity_of(const Device& device) {
  std::string sources = device.facts.build_options;  // A binary must be built with those of its source.
  for (const SourceFile& file : source_files()) sources += file.text;
  return text(device.facts.vendor, '\n', device.facts.name, '\n', device.facts.versions, '\n', checksum(sources));
}

Programs::Programs(Device& device, const std::string& cache_path, bool saves, const Log& log)
    : device_(device),
      cache_(RecordKind::programs, cache_path, identity_of(device), log),
      saves_(saves && !cache_path.empty()),
      log_(log) {
  if (saves && !saves_) log_(Severity::warning, "Option 'save-cached-network' needs 'cached-network-filepath'.");
}

Owned<cl::Program> Programs::load_cached(const std::string& key) {
  const std::string* binary = cache_.find(key);
  if (binary == nullptr) return nullptr;
  try {
    Owned<cl::Program> program = device_.load(*binary);
    ++loaded_;
    return program;
  } catch (const Error& error) {
    log_(Severity::warning, "GpuAcc ignores a program of the cache: ", error.what(), '.');
    cache_.erase(key);
    return nullptr;
  }
}

Owned<cl::Program> Programs::get(std::string_view kernel, const std::string& defines, bool on_trial) {
  const std::string key = text(kernel, '\n', defines);
  Owned<cl::Program> program = device_.recall(key);
  if (!program) {
    program = load_cached(key);
    if (!program) {
      program = device_.compile(assemble(kernel, defines));
      ++compiled_;
    }
    device_.remember(key, program);
  }
  if (!saves_ || on_trial || cache_.find(key) != nullptr) return program;
  try {
    cache_.set(key, device_.binary_of(program.get()));
  } catch (const Error& error) {
    log_(Severity::warning, "GpuAcc cannot add to the program cache: ", error.what(), '.');
    saves_ = false;
  }
  return program;
}

void Programs::finish() {
  cache_.save();
  log_(Severity::info, "GpuAcc compiled ", std::exchange(compiled_, 0), " programs and loaded ",
       std::exchange(loaded_, 0), " from the cache.");
}

}  // namespace slipstream::opencl
