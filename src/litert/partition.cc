#include "litert/partition.h"

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <new>
#include <utility>

#include "base/files.h"
#include "litert/host_profiler.h"
#include "runtime/diagnostics.h"

namespace slipstream::litert {
namespace {

void print(const std::string& lines) {
  std::fputs(lines.c_str(), stdout);
  std::fflush(stdout);
}

// Nothing that goes wrong with a file may fail the inference.
template <class MakeContents>
void save(const Log& log, const std::string& path, const MakeContents& contents) {
  try {
    try {
      log(Severity::info, "Wrote ", write_new_file(path, contents()), '.');
    } catch (const Error& error) {
      log(Severity::warning, error.what());
    }
  } catch (const std::bad_alloc&) {
    return;  // There is no memory for a warning either.
  }
}

bool is_wholly_claimed(const SubgraphRecord& record) {
  return std::none_of(record.nodes.begin(), record.nodes.end(),
                      [](const auto& node) { return node.second.backend.empty(); });
}

bool wants_trace(const Options& options) { return options.trace || options.timeline; }

}  // namespace

Partition::Partition(std::shared_ptr<Delegate> delegate, std::shared_ptr<Session> session, SubgraphRecord& record,
                     PartitionGraph source)
    : delegate_(std::move(delegate)),
      session_(std::move(session)),
      record_(record),
      nodes_(std::move(source.nodes)),
      inputs_(std::move(source.inputs)),
      outputs_(std::move(source.outputs)),
      executable_(std::in_place, std::move(source.graph), session_->engine, is_wholly_claimed(record)),
      input_shapes_(inputs_.size()),
      variable_bytes_(inputs_.size()),
      is_dynamic_(outputs_.size()),
      observer_([this](const auto&... step) { observe(step...); }) {
  const Options& options = session_->options;
  always_observed_ = options.profile || options.gpu.profiling || options.gpu.kernel_profiling || options.debug_data ||
                     wants_trace(options) || (options.print_profile && options.print_profile_times);
  wants_dot_file_ = !options.dot_path.empty();
  for (const Terminal& input : inputs_) {
    if (input.variable != nullptr && input.imported_shape.empty()) shapes_come_late_ = true;
  }
  for (const Terminal& output : outputs_) {
    if (output.variable != nullptr) assigned_.push_back(output.variable);
  }
  record_.partitions.push_back(this);
  ++session_->live_partitions;
}

// NOLINTNEXTLINE(bugprone-exception-escape): the lock throws only if it is orphaned.
Partition::~Partition() {
  const std::lock_guard lock(session_->mutex);
  try {
    write_last_words();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nobody is left to tell.
  }
  std::erase(record_.partitions, this);
  executable_.reset();
  if (--session_->live_partitions == 0) delegate_->forget(session_);
}

bool Partition::abandon_if_orphaned() {
  if (!session_->mutex.is_orphaned()) return false;
  delegate_->forget(session_);
  return true;
}

void Partition::read_input_shapes(Host& host, bool running) {
  for (size_t position = 0; position < inputs_.size(); ++position) {
    const Terminal& input = inputs_[position];
    Dims& shape = input_shapes_[position];
    if (input.variable != nullptr) {
      shape = running && input.imported_shape.empty() ? input.variable->shape() : input.imported_shape;
      variable_bytes_[position] = byte_size(input.type, elements(shape));
      continue;
    }
    shape = host.shape(input.tensor);
    require(to_dtype(host.tensor(input.tensor).type) == input.type, "tensor ", input.tensor, " is no longer ",
            input.type);
    for (const Index extent : shape) require(extent >= 0, "tensor ", input.tensor, " has the shape ", shape);
  }
}

bool Partition::varies(size_t output) const { return shapes_come_late_ || executable_->output_varies(output); }

void Partition::mark_dynamic_outputs(Host& host) {
  for (size_t position = 0; position < outputs_.size(); ++position) {
    const Terminal& output = outputs_[position];
    if (output.variable != nullptr) continue;
    // If the host has folded this result before, its own kernels would trust the old value while they prepare.
    const abi::Allocation allocation = host.tensor(output.tensor).allocation;
    is_dynamic_[position] = varies(position) || output.is_kept || allocation == abi::Allocation::dynamic ||
                            allocation == abi::Allocation::persistent_read_only;
    if (is_dynamic_[position]) host.make_dynamic(output.tensor);
  }
}

void Partition::prepare(Host& host) {
  const std::lock_guard lock(session_->mutex);
  postponed_error_.clear();
  read_input_shapes(host, false);
  mark_dynamic_outputs(host);
  try {
    if (!shapes_come_late_) executable_->reshape(input_shapes_);
  } catch (const Error& error) {
    // The shapes in a model file may be mere placeholders, which are harmless as long as nobody runs them.
    postponed_error_ = explain(error);
    has_failed_ = true;
    const auto is_as_imported = [](const Terminal& input, const Dims& shape) { return input.imported_shape == shape; };
    require(std::equal(inputs_.begin(), inputs_.end(), input_shapes_.begin(), is_as_imported), postponed_error_);
    session_->engine.log(Severity::debug, "Waiting for other shapes: ", postponed_error_);
    return;
  }
  for (size_t position = 0; position < outputs_.size(); ++position) {
    if (outputs_[position].variable != nullptr || varies(position)) continue;
    host.resize(outputs_[position].tensor, executable_->output_shape(position));
  }
}

void* Partition::input(size_t position) {
  const Terminal& input = inputs_[position];
  if (input.variable != nullptr) return input.variable->read(input.type, variable_bytes_[position]);
  void* data = host_->data(input.tensor);
  if (data == nullptr && elements(input_shapes_[position]) > 0)
    fail("the host gave no memory to tensor ", input.tensor);
  return data;
}

void* Partition::output(size_t position, const Dims& shape) {
  const Terminal& output = outputs_[position];
  if (output.variable != nullptr) return output.variable->stage(output.type, shape);
  if (is_dynamic_[position] && (host_->data(output.tensor) == nullptr || host_->shape(output.tensor) != shape)) {
    host_->resize(output.tensor, shape);
  }
  void* data = host_->data(output.tensor);
  if (data == nullptr && elements(shape) > 0) fail("the host gave no memory to tensor ", output.tensor);
  return data;
}

// The host prepares later nodes again only if a result changes its shape in a run that succeeds. So that it does not
// miss a change from a run that failed, each dynamic result is given another shape for now.
void Partition::recover_from_failure(Host& host) {
  require(postponed_error_.empty(), postponed_error_);
  for (size_t position = 0; position < outputs_.size(); ++position) {
    if (!is_dynamic_[position]) continue;
    const int tensor = outputs_[position].tensor;
    host.resize(tensor, host.shape(tensor) == Dims{0} ? Dims{0, 0} : Dims{0});
  }
  has_failed_ = false;
}

void Partition::invoke(Host& host) {
  const std::lock_guard lock(session_->mutex);
  if (has_failed_) recover_from_failure(host);
  host_ = &host;
  try {
    if (shapes_come_late_) {
      read_input_shapes(host, true);
      executable_->reshape(input_shapes_);
    }
    executable_->run(*this, always_observed_ || host.profiler() != nullptr ? &observer_ : nullptr);
  } catch (const Error& error) {
    has_failed_ = true;
    const std::string message = explain(error);
    session_->engine.log(Severity::error, message);
    fail(message);
  } catch (...) {
    has_failed_ = true;
    throw;
  }
  for (Variable* variable : assigned_) variable->commit();
  if (wants_dot_file_) write_dot_file();
}

PartitionReport Partition::report() const {
  PartitionReport report = executable_->report();
  report.nodes = nodes_;
  return report;
}

void Partition::observe(const PlannedStep& planned, const Frame& frame, Clock::time_point start,
                        Clock::time_point end) {
  const Options& options = session_->options;
  if (abi::Profiler* profiler = host_->profiler()) send_event(*profiler, planned.step, record_.index, end - start);
  if (wants_trace(options)) session_->trace.add(planned, name_of(planned.step.origins), start, end);
  if (options.debug_data) print(summarize_results(planned, frame, name_of(planned.step.origins)));
}

void Partition::write_dot_file() {
  wants_dot_file_ = false;
  const auto names = [this](const std::vector<int>& origins) { return name_of(origins); };
  save(session_->engine.log, session_->options.dot_path, [&] { return to_dot(report(), title(), names); });
}

void Partition::write_last_words() const {
  const Options& options = session_->options;
  if (options.print_profile) {
    const auto names = [this](const std::vector<int>& origins) { return name_of(origins); };
    print(profile_table(report(), title(), names, options.print_profile_times));
  }
  if (session_->live_partitions == 1 && !session_->trace.empty()) {
    save(session_->engine.log, options.trace_path, [&] { return session_->trace.to_json(); });
  }
}

std::string Partition::title() const {
  return text("subgraph ", record_.index, ", ", nodes_.size(), " nodes from node ", nodes_.front());
}

std::string Partition::name_of(const std::vector<int>& origins) const {
  constexpr size_t kMostNamed = 4;
  std::string names;
  for (size_t i = 0; i < std::min(origins.size(), kMostNamed); ++i) {
    names += text(i > 0 ? " + " : "", record_.name_of(origins[i]));
  }
  return origins.size() > kMostNamed ? text(names, " + ", origins.size() - kMostNamed, " more") : names;
}

std::string Partition::explain(const Error& error) const {
  const auto* located = dynamic_cast<const NodeError*>(&error);
  const bool has_node = located != nullptr && !located->origins.empty();
  return text(has_node ? name_of(located->origins) : title(), ": ", error.what());
}

}  // namespace slipstream::litert
