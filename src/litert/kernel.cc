#include "litert/kernel.h"

#include <algorithm>
#include <cstdio>
#include <exception>
#include <mutex>
#include <utility>

#include "base/float_mode.h"
#include "base/scope_exit.h"
#include "litert/delegate.h"
#include "litert/import.h"
#include "litert/partition.h"
#include "litert/stale_plan.h"

namespace slipstream::litert {
namespace {

// The delegate being applied to one subgraph, which is when the host asks for partitions.
struct Application {
  std::shared_ptr<Delegate> delegate;
  std::shared_ptr<Session> session;
  SubgraphRecord& record;
  ImportedSubgraph imported;
  std::exception_ptr failure = nullptr;
};

thread_local Application* current_application = nullptr;

template <class Work>
abi::Status guarded(Host& host, const Work& work) noexcept {
  try {
    work();
    return abi::Status::ok;
  } catch (const std::exception& error) {
    char message[2048];  // The error may be that no memory is left.
    std::snprintf(message, sizeof message, "Slipstream: %s", cause_of(error));
    host.report_error(message);
    return abi::Status::error;
  }
}

std::string reasons(const NodeReport& node) {
  std::string out;
  for (const BackendRefusal& refusal : node.refusals) {
    out += text(out.empty() ? "" : "; ", refusal.backend, ": ", refusal.reason);
  }
  return out;
}

void review_refusals(Host& host, const Application& application, const std::vector<int>& seen) {
  constexpr int kMostNamed = 5;
  const Log& log = application.delegate->log();
  const SubgraphRecord& record = application.record;
  std::string named;
  int left = 0;
  for (const int index : seen) {
    const NodeReport& node = record.nodes.at(index);
    if (node.refusals.empty()) continue;
    if (!node.backend.empty()) {
      if (log.wants(Severity::debug)) {
        log(Severity::debug, record.name_of(node.index), " goes to ", node.backend, ". ", reasons(node));
      }
      continue;
    }
    log(Severity::info, record.name_of(node.index), " stays with the host. ", reasons(node));
    if (calls_subgraphs(host.node(node.index))) continue;
    if (++left <= kMostNamed) named += text(' ', record.name_of(node.index), ": ", printable(reasons(node)), '.');
  }
  log(Severity::info, "Took ", application.imported.claimed.size(), " of the ", seen.size(), " nodes of subgraph ",
      record.index, '.');
  if (left > 0 && application.delegate->options().require_full_delegation) {
    fail("There are unsupported operators in the model, and disable-tflite-runtime-fallback is set.", named,
         left > kMostNamed ? text(" And ", left - kMostNamed, " more.") : "");
  }
}

// The host's first subgraph stands for its interpreter.
const void* interpreter_address(Host& host) {
  const void* address = nullptr;
  require(host.visit_subgraph(0, [&](Host& first) { address = first.address(); }), "the host hides its subgraphs");
  return address;
}

// The host goes through its subgraphs in order, so the guess is nearly always right.
int subgraph_index(Host& host, int guess) {
  bool found = false;
  const auto compare = [&](Host& other) { found = other.address() == host.address(); };
  if (host.visit_subgraph(guess, compare) && found) return guess;
  for (int index = 0; host.visit_subgraph(index, compare); ++index) {
    if (found) return index;
  }
  fail("the host does not list this subgraph");
}

// An interpreter that is being destroyed frees its first subgraph while partitions of later ones still live, and a new
// interpreter may get that address at once. But no live subgraph can be shared by the two.
bool is_left_over(Session& session, Host& host) {
  if (session.mutex.is_orphaned()) return true;
  const std::lock_guard lock(session.mutex);
  for (const auto& entry : session.subgraphs) {
    const SubgraphRecord& record = entry.second;
    bool is_ours = false;
    const auto compare = [&](Host& subgraph) { is_ours = subgraph.address() == record.address; };
    if (!record.partitions.empty() && host.visit_subgraph(record.index, compare) && is_ours) return false;
  }
  return !session.subgraphs.empty();
}

void apply(Host& host, const std::shared_ptr<Delegate>& delegate) {
  const void* interpreter = interpreter_address(host);
  const bool is_first = interpreter == host.address();
  std::shared_ptr<Session> session = delegate->session_for(interpreter, host);
  if (is_first && is_left_over(*session, host)) {
    delegate->forget(session);
    session = delegate->session_for(interpreter, host);
  }
  const std::lock_guard lock(session->mutex);
  const int index = is_first ? 0 : subgraph_index(host, std::ssize(session->subgraphs));
  SubgraphRecord& record = session->subgraphs.try_emplace(index, SubgraphRecord{index, host.address()}).first->second;

  Application application{delegate, session, record, import_subgraph(host, *session, index)};
  std::vector<int> seen;
  for (NodeReport& node : std::exchange(application.imported.reports, {})) {
    seen.push_back(node.index);
    record.nodes[seen.back()] = std::move(node);
  }
  review_refusals(host, application, seen);
  if (application.imported.claimed.empty()) return;

  escape_stale_memory_plan(host, application.imported.is_private);
  current_application = &application;
  const ScopeExit reset([] { current_application = nullptr; });
  host.replace(application.imported.claimed);
  if (application.failure) std::rethrow_exception(application.failure);
}

}  // namespace

abi::Status apply_delegate(Host& host, const std::shared_ptr<Delegate>& delegate) noexcept {
  const PlainFloatMode mode;
  return guarded(host, [&] { apply(host, delegate); });
}

void* create_partition(std::span<const int> nodes, std::span<const int> outputs) noexcept {
  Application* application = current_application;
  if (application == nullptr) return nullptr;
  try {
    return new Partition(application->delegate, application->session, application->record,
                         cut_partition(application->imported, nodes, outputs));
  } catch (const std::exception&) {
    application->failure = std::current_exception();
    return nullptr;
  }
}

abi::Status prepare_partition(Host& host, void* partition) noexcept {
  const PlainFloatMode mode;
  return guarded(host, [&] {
    require(partition != nullptr, "the partition could not be created");
    static_cast<Partition*>(partition)->prepare(host);
  });
}

abi::Status invoke_partition(Host& host, void* partition) noexcept {
  return guarded(host, [&] { static_cast<Partition*>(partition)->invoke(host); });
}

void destroy_partition(void* partition) noexcept {
  const PlainFloatMode mode;
  auto* ours = static_cast<Partition*>(partition);
  if (ours != nullptr && !ours->abandon_if_orphaned()) delete ours;
}

}  // namespace slipstream::litert
