#include "runtime/diagnostics.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/half.h"
#include "base/log.h"
#include "runtime/json.h"

namespace slipstream {
namespace {

constexpr size_t kMostEvents = 250'000;
constexpr Index kValuesShown = 8;

std::string dot_string(std::initializer_list<std::string_view> lines) {
  std::string out;
  for (const std::string_view line : lines) {
    if (!out.empty()) out += "\\n";
    for (const char letter : printable(line)) {
      if (letter == '"' || letter == '\\') out += '\\';
      out += letter;
      if (letter == '&') out += "amp;";  // Graphviz reads entities even in plain labels.
    }
  }
  return text('"', out, '"');
}

double value_at(const void* data, DType type, Index position) {
  switch (type) {
    case DType::f32:
    case DType::complex64:
      return static_cast<const float*>(data)[position];
    case DType::f16:
      return to_float(static_cast<const Half*>(data)[position]);
    case DType::f64:
      return static_cast<const double*>(data)[position];
    default:
      return static_cast<double>(integer_at(data, type, position));
  }
}

std::string microseconds(Clock::duration duration) {
  return json_number(std::chrono::duration<double, std::micro>(duration).count());
}

}  // namespace

std::string profile_table(const PartitionReport& partition, std::string_view title, const NodeNames& names,
                          bool with_times) {
  double total = 0;
  for (const StepReport& step : partition.steps) total += step.seconds;
  std::string out = text("Slipstream profile of ", title, '\n', with_times ? "   calls   us/call  share  GMAC/s  " : "",
                         "back end, kernel, results, nodes\n");
  for (const StepReport& step : partition.steps) {
    if (with_times) {
      const auto calls = static_cast<double>(step.calls);
      const bool ran = step.seconds > 0;
      char figures[96];
      std::snprintf(figures, sizeof figures, "%8.0f %9.1f %5.1f%% %7.1f  ", calls, ran ? 1e6 * step.seconds / calls : 0,
                    ran ? 100 * step.seconds / total : 0,
                    ran ? 1e-9 * static_cast<double>(step.macs) * calls / step.seconds : 0);
      out += figures;
    }
    out += text(step.backend, ", ", step.kernel, ", ", step.results, ", ", names(step.nodes), '\n');
  }
  return out;
}

std::string to_dot(const PartitionReport& partition, std::string_view title, const NodeNames& names) {
  std::string out = text("digraph slipstream {\n  label=", dot_string({title}), ";\n  node [shape=box];\n");
  for (size_t index = 0; index < partition.steps.size(); ++index) {
    const StepReport& step = partition.steps[index];
    const std::string label = dot_string({text(step.backend, ": ", step.kernel), names(step.nodes), step.results});
    out += text("  step", index, " [label=", label, "];\n");
    for (const int source : step.sources) out += text("  step", source, " -> step", index, ";\n");
  }
  return out + "}\n";
}

std::string summarize_results(const PlannedStep& planned, const Frame& frame, std::string_view name) {
  std::string out;
  for (size_t position = 0; position < planned.results.size(); ++position) {
    const auto& [type, shape] = planned.results[position];
    const Index count = elements(shape) * (type == DType::complex64 ? 2 : 1);
    double min = INFINITY, max = -INFINITY;
    Index nans = 0;
    std::string first;
    for (Index i = 0; i < count; ++i) {
      const double value = value_at(frame.outputs[position], type, i);
      nans += std::isnan(value) ? 1 : 0;
      min = std::min(min, value);
      max = std::max(max, value);
      if (i < kValuesShown) first += text(' ', value);
    }
    out += text(name, ", result ", position, ": ", type, shape, " min ", min, " max ", max, " nan ", nans, " values",
                first, count > kValuesShown ? " ...\n" : "\n");
  }
  return out;
}

void Trace::add(const PlannedStep& planned, std::string_view name, Clock::time_point start, Clock::time_point end) {
  if (events_.size() == kMostEvents) return;
  std::string fields = text("\"name\":", json_string(planned.step.kernel), ",\"cat\":", json_string(planned.backend),
                            ",\"args\":", json_object({{"nodes", json_string(name)}}));
  events_.push_back({&*fields_.insert(std::move(fields)).first, start, end});
}

std::string Trace::to_json() const {
  const auto event_json = [&](const Event& event) {
    return text("{\"ph\":\"X\",\"pid\":1,\"tid\":1,\"ts\":", microseconds(event.start - events_.front().start),
                ",\"dur\":", microseconds(event.end - event.start), ',', *event.fields, "}\n");
  };
  return json_object({{"otherData", json_object({{"format", "1"}})}, {"traceEvents", json_array(events_, event_json)}});
}

}  // namespace slipstream
