#include "litert/delegate.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "litert/partition.h"
#include "slipstream/version.h"

namespace slipstream::litert {
namespace {

constexpr int kMostAutomaticThreads = 4;
// The host never says that an interpreter in which nothing was claimed has gone.
constexpr Index kMostEmptySessions = 64;

Log make_log(std::optional<Severity> threshold, Log::Sink sink) {
  if (sink && !threshold) threshold = Severity::warning;
  return {threshold, std::move(sink)};
}

// Hosts show no version. The tflite-runtime package, which ended at 2.14, gives XNNPACK no 8-bit operators.
Rounding rounding_of(Host& host) {
  Dl_info library = {};
  const bool is_found = dladdr(host.code(), &library) != 0 && library.dli_fname != nullptr;
  return is_found && std::strstr(library.dli_fname, "/tflite_runtime/") != nullptr ? Rounding::fixed_point
                                                                                   : Rounding::float32;
}

SubgraphReport subgraph_report(const SubgraphRecord& record) {
  SubgraphReport report{record.index, {}, {}};
  std::map<int, NodeReport> nodes = record.nodes;
  for (const Partition* partition : record.partitions) {
    for (const Fallback& fallback : report.partitions.emplace_back(partition->report()).fallbacks) {
      nodes[fallback.origin].backend = fallback.backend;
      nodes[fallback.origin].refusals.push_back(fallback.failure);
    }
  }
  for (auto& [index, node] : nodes) report.nodes.push_back(std::move(node));
  return report;
}

}  // namespace

Delegate::Delegate(Options options, Log::Sink sink, std::string_view interface)
    : options_(std::move(options)),
      log_(make_log(options_.log_threshold, std::move(sink))),
      backends_(options_, log_),
      interface_(interface) {
  for (const std::string_view key : options_.keys_without_effect) {
    log_(Severity::warning, "Option '", key, "' has no effect.");
  }
  log_(Severity::info, "Created the ", interface, " delegate, version " SLIPSTREAM_VERSION ", with ", backends_.isa(),
       " kernels.");
}

int Delegate::threads(std::optional<int> host_threads) const {
  if (options_.threads.value_or(0) > 0) return options_.threads.value_or(0);
  if (!options_.threads && host_threads) return std::clamp(*host_threads, 1, kMaxThreads);
  return std::min(allowed_cores(), kMostAutomaticThreads);
}

// Only one thread at a time works on an interpreter, so no other adds its session between the two locks.
std::shared_ptr<Session> Delegate::session_for(const void* interpreter, Host& host) {
  {
    const ProcessLock lock;
    for (const std::shared_ptr<Session>& session : sessions_) {
      if (session->interpreter == interpreter) return session;
    }
  }
  const Rounding rounding = options_.rounding ? *options_.rounding : rounding_of(host);
  auto created =
      std::make_shared<Session>(interpreter, options_, backends_.get(), log_, threads(host.threads()), rounding);
  const auto is_empty = [](const auto& session) { return session->live_partitions == 0 && session.use_count() == 1; };
  std::shared_ptr<Session> evicted;  // Outlives the lock.
  const ProcessLock lock;
  if (std::count_if(sessions_.begin(), sessions_.end(), is_empty) >= kMostEmptySessions) {
    evicted = *std::find_if(sessions_.begin(), sessions_.end(), is_empty);
    std::erase(sessions_, evicted);
  }
  sessions_.push_back(created);
  return created;
}

void Delegate::forget(const std::shared_ptr<Session>& session) {
  const ProcessLock lock;
  std::erase(sessions_, session);
}

Report Delegate::report() const {
  Report report{SLIPSTREAM_VERSION, backends_.isa(), 1, {}, interface_, {}, 0};
  for (const Backend* backend : backends_.get().listed) report.backends.push_back(backend->name());
  std::shared_ptr<Session> session;
  if (const ProcessLock lock; !sessions_.empty()) session = sessions_.back();
  if (!session) {
    report.threads = threads(std::nullopt);
    return report;
  }
  const std::lock_guard lock(session->mutex);
  report.threads = session->engine.pool.threads();
  report.weights_packed = session->engine.weights.packings();
  for (const auto& [index, record] : session->subgraphs) report.subgraphs.push_back(subgraph_report(record));
  return report;
}

}  // namespace slipstream::litert
