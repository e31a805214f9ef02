#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <cstring>

#include "backends/reference/reference_backend.h"
#include "base/float_mode.h"
#include "kernels/table.h"
#include "testing/guarded_buffer.h"
#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

class GuardedMemory {
 public:
  explicit GuardedMemory(const Program& program) : program_(program) {}

  std::byte* address(TensorId id) {
    if (id == kNoTensor) return nullptr;
    for (const Alias& alias : program_.aliases) {
      if (alias.view == id) return address(alias.base) + alias.offset;
    }
    std::shared_ptr<std::byte>& buffer = buffers_[id];
    if (!buffer) {
      const Tensor& tensor = program_.graph[id];
      buffer = guarded_buffer(tensor.bytes());
      if (tensor.constant && tensor.bytes() > 0) std::memcpy(buffer.get(), tensor.constant->data(), tensor.bytes());
    }
    return buffer.get();
  }

  std::vector<void*> addresses(const std::vector<TensorId>& ids) {
    std::vector<void*> result(ids.size());
    for (size_t i = 0; i < ids.size(); ++i) result[i] = address(ids[i]);
    return result;
  }

 private:
  const Program& program_;
  std::map<TensorId, std::shared_ptr<std::byte>> buffers_;
};

std::vector<TensorId> observed(const Graph& graph) {
  std::vector<TensorId> ids = graph.outputs;
  for (const TensorId id : graph.inputs) {
    if (graph[id].is_state) ids.push_back(id);
  }
  return ids;
}

void expect_close(const Tensor& tensor, const Bytes& actual, const Bytes& expected, Tolerance tolerance) {
  if (tensor.type == DType::f32 || tensor.type == DType::complex64) {
    const auto* ours = reinterpret_cast<const float*>(actual.data());
    const auto* theirs = reinterpret_cast<const float*>(expected.data());
    for (size_t i = 0; i < expected.size() / sizeof(float); ++i) {
      if (ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]))) continue;
      const double bound = std::isinf(theirs[i]) ? 0 : tolerance.absolute + tolerance.relative * std::abs(theirs[i]);
      ASSERT_NEAR(ours[i], theirs[i], bound) << "element " << i << " of " << to_string(tensor.shape);
    }
  } else if (tensor.quantization) {
    for (Index i = 0, count = tensor.count(); i < count; ++i) {
      const Index ours = integer_at(actual.data(), tensor.type, i),
                  theirs = integer_at(expected.data(), tensor.type, i);
      ASSERT_LE(std::abs(ours - theirs), tolerance.steps)
          << ours << " for " << theirs << " at element " << i << " of " << to_string(tensor.shape);
    }
  } else {
    ASSERT_TRUE(actual == expected) << "in " << to_string(tensor.type) << to_string(tensor.shape);
  }
}

}  // namespace

std::vector<const kernels::Table*> tested_tables() {
  std::vector<const kernels::Table*> tables = kernels::available_tables();
  if (const char* name = std::getenv("SLIPSTREAM_TEST_ISA")) {
    std::erase_if(tables, [&](const kernels::Table* table) { return to_string(table->isa) != name; });
  }
  EXPECT_FALSE(tables.empty());
  return tables;
}

Outcome run_guarded(const Backend& backend, const Graph& graph, const std::map<TensorId, Bytes>& inputs, int threads,
                    Rounding rounding) {
  WeightCache weights;
  ThreadPool pool(threads);
  const Program program = backend.compile(graph, {weights, threads, rounding});
  GuardedMemory memory(program);
  for (const auto& [id, bytes] : inputs) std::copy(bytes.begin(), bytes.end(), memory.address(id));

  Outcome outcome;
  for (const Step& step : program.steps) {
    const Index stride = round_up(step.thread_scratch_bytes, kCacheLine);
    const auto shared = guarded_buffer(round_up(step.shared_scratch_bytes, kCacheLine));
    const auto own = guarded_buffer(stride * threads);
    const std::vector<void*> in = memory.addresses(step.inputs), out = memory.addresses(step.outputs);
    const KernelFloatMode mode;
    for (const ByteSpan& table : step.tables) {  // The sanitizers then find one that has moved.
      if (!table.empty()) fetch_scattered({&table, 1});
    }
    step.run({in.data(), out.data(), shared.get(), own.get(), stride, &pool});
    outcome.kernels.push_back(step.kernel);
  }
  for (const TensorId id : observed(graph)) {
    outcome.outputs.emplace_back(memory.address(id), memory.address(id) + graph[id].bytes());
  }
  return outcome;
}

void expect_close(const Graph& graph, const Outcome& actual, const Outcome& expected, Tolerance tolerance) {
  const std::vector<TensorId> ids = observed(graph);
  for (size_t i = 0; i < ids.size(); ++i)
    expect_close(graph[ids[i]], actual.outputs[i], expected.outputs[i], tolerance);
}

std::string expect_matches_reference(const TestGraph& test, Tolerance tolerance, CpuOptions options,
                                     Rounding rounding) {
  const Graph graph = test.finished();
  const Outcome expected = run_guarded(*make_reference_backend(), graph, test.input_values, 1, rounding);
  std::string names;
  const std::vector<const kernels::Table*> tables = tested_tables();
  for (const kernels::Table* table : tables) {
    options.isa_cap = table->isa;
    const auto backend = make_cpu_backend(options);
    const Outcome alone = run_guarded(*backend, graph, test.input_values, 1, rounding);
    names.clear();
    for (const std::string& kernel : alone.kernels) names += kernel + "\n";
    SCOPED_TRACE(text(table->isa, ":\n", names));
    expect_close(graph, alone, expected, tolerance);
    EXPECT_TRUE(run_guarded(*backend, graph, test.input_values, 3, rounding).outputs == alone.outputs)
        << "on three threads";
    if (table != tables.back()) continue;
    EXPECT_TRUE(run_guarded(*backend, graph, test.input_values, 16, rounding).outputs == alone.outputs)
        << "on sixteen threads";
  }
  return names;
}

}  // namespace slipstream::testing
