#include "runtime/executable.h"

#include <gtest/gtest.h>

#include <cstring>
#include <thread>

#include "backends/reference/reference_backend.h"
#include "base/leave_trail.h"

namespace slipstream {
namespace {

using Floats = std::vector<float>;

// Accepts only negations, and compiles them as the test says.
class ScriptedBackend : public Backend {
 public:
  explicit ScriptedBackend(std::function<Program(Graph)> script) : script_(std::move(script)) {}

  std::string_view name() const override { return "Scripted"; }
  Refusal refusal(const Graph&, const Node& node) const override {
    const auto* unary = node.as<ops::Unary>();
    return unary != nullptr && unary->kind == ops::Unary::neg ? Refusal() : Refusal("it only negates");
  }
  Program compile(Graph share, const CompileContext&) const override { return script_(std::move(share)); }

 private:
  std::function<Program(Graph)> script_;
};

class ExecutableTest : public ::testing::Test, private Operands {
 protected:
  ExecutableTest() { graph_.inputs.push_back(x_ = graph_.add({})); }

  TensorId add(const Op& op, std::vector<TensorId> inputs) {
    const TensorId result = graph_.add({});
    graph_.nodes.push_back({op, std::move(inputs), {result}, {static_cast<int>(graph_.nodes.size())}});
    return result;
  }
  TensorId neg(TensorId x) { return add(ops::Unary{ops::Unary::neg}, {x}); }
  TensorId abs(TensorId x) { return add(ops::Unary{ops::Unary::abs}, {x}); }
  TensorId sum(TensorId a, TensorId b) { return add(ops::Binary{ops::Binary::add}, {a, b}); }

  Program as_reference(Graph share) { return reference_->compile(std::move(share), {weights_, 1}); }

  void build(TensorId output, std::function<Program(Graph)> script, bool with_reference = true) {
    graph_.outputs = {output};
    scripted_.emplace(std::move(script));
    Backends backends{{&*scripted_}, reference_.get()};
    if (with_reference) backends.listed.push_back(reference_.get());
    engine_.emplace(backends, log_, 3);
    executable_.emplace(graph_, *engine_);
  }

  Floats run(Floats input) {
    input_ = std::move(input);
    const Dims shape = {std::ssize(input_)};
    executable_->reshape({&shape, 1});
    executable_->run(*this);
    return output_;
  }

  Graph graph_;
  TensorId x_;
  Log log_;
  WeightCache weights_;
  std::unique_ptr<Backend> reference_ = make_reference_backend();
  std::optional<ScriptedBackend> scripted_;
  std::optional<Engine> engine_;
  std::optional<Executable> executable_;

 private:
  void* input(size_t) override { return input_.data(); }
  void* output(size_t, const Dims& shape) override {
    output_ = Floats(elements(shape));
    return output_.data();
  }

  Floats input_, output_;
};

TEST_F(ExecutableTest, IndependentNodesOfOneBackEndShareOneCompilation) {
  const TensorId first = abs(neg(x_));
  std::vector<size_t> shares;
  build(neg(sum(first, abs(neg(x_)))), [&](Graph share) {
    shares.push_back(share.nodes.size());
    return as_reference(std::move(share));
  });
  EXPECT_EQ(run({1, -2}), (Floats{-2, -4}));
  EXPECT_EQ(shares, (std::vector<size_t>{2, 1}));
}

TEST_F(ExecutableTest, AShareThatFailsToCompileMovesToTheNextBackEnd) {
  build(neg(abs(neg(x_))), [](const Graph&) -> Program { fail("no device"); });
  EXPECT_EQ(run({1, -2}), (Floats{-1, -2}));
  const PartitionReport report = executable_->report();
  ASSERT_EQ(report.fallbacks.size(), 2U);
  EXPECT_EQ(report.fallbacks[1].origin, 2);
  EXPECT_EQ(report.fallbacks[1].backend, "CpuRef");
  EXPECT_EQ(report.fallbacks[1].failure.reason, "it failed to compile: no device");
}

TEST_F(ExecutableTest, WithNoBackEndLeftItFailsAndRecovers) {
  const auto only_pairs = [&](Graph share) {
    require(share[share.inputs[0]].count() == 2, "no device");
    return as_reference(std::move(share));
  };
  build(neg(x_), only_pairs, false);
  EXPECT_EQ(run({1, 2}), (Floats{-1, -2}));
  EXPECT_THROW(run({1}), Error);
  EXPECT_EQ(run({3, 4}), (Floats{-3, -4}));
}

TEST_F(ExecutableTest, ConstantNodesNeverReachABackEnd) {
  const float three = 3;
  const TensorId folded = neg(graph_.add_constant(DType::f32, {}, &three));
  build(sum(x_, folded), [](const Graph&) -> Program { fail("a constant reached a back end"); });
  EXPECT_EQ(run({1}), (Floats{-2}));
  EXPECT_EQ(run({1, 5}), (Floats{-2, 2}));
  EXPECT_TRUE(executable_->report().fallbacks.empty());
  EXPECT_EQ(executable_->report().steps.size(), 1U);
}

// Negates in parts: through views of the input, into views of a view of a temporary, with scratch in between.
Program negate_in_parts(Graph share) {
  Program program{std::move(share)};
  Graph& graph = program.graph;
  const Index count = graph[graph.inputs[0]].count();
  const Index bytes = 4 * count;
  const TensorId padded = graph.add({DType::f32, {count + 1}}), whole = graph.add({DType::f32, {count}});
  program.aliases.push_back({whole, padded, 4});
  for (Index i = 0; i < count; ++i) {
    const TensorId from = graph.add({}), to = graph.add({});
    program.aliases.push_back({from, graph.inputs[0], 4 * i});
    program.aliases.push_back({to, whole, 4 * i});
    Step step{"part", {}, {kNoTensor, from}, {to}, 100, 100};
    step.run = [](const Frame& frame) {
      EXPECT_EQ(frame.in(0), nullptr);
      *frame.out<float>() = -*frame.in<float>(1);
      std::memset(frame.shared_scratch, 0xFF, 100);
      for (int thread = 0; thread < frame.pool->threads(); ++thread) std::memset(frame.scratch(thread), 0xFF, 100);
    };
    program.steps.push_back(std::move(step));
  }
  Step copy{"copy", {}, {whole}, {graph.outputs[0]}};
  copy.run = [bytes](const Frame& frame) { std::memcpy(frame.out(), frame.in(), bytes); };
  program.steps.push_back(std::move(copy));
  return program;
}

TEST_F(ExecutableTest, ViewsSeveralWritersAndScratchKeepApartAsTheArenaMoves) {
  const TensorId magnitude = abs(x_);
  build(sum(sum(neg(magnitude), sum(magnitude, x_)), x_), negate_in_parts);
  for (const int count : {3, 500, 3}) {
    Floats input, expected;
    for (int i = 0; i < count; ++i) expected.push_back(2 * input.emplace_back(static_cast<float>(i - 1)));
    EXPECT_EQ(run(input), expected);
  }
  EXPECT_EQ(executable_->report().plans_built, 2);
  EXPECT_EQ(executable_->report().steps[2].kernel, "part");
}

// Negates and reverses, each element by way of its thread's scratch, so every task reads what another thread wrote.
Program negate_on_threads(Graph share) {
  Program program{std::move(share)};
  for (const Node& node : program.graph.nodes) {
    const Index count = program.graph.input(node).count();
    Step step{"threaded", node.origins, node.inputs, node.outputs, 0, sizeof(float)};
    step.run = [count](const Frame& frame) {
      frame.pool->parallel_for(count, [&](Index task, int thread) {
        *frame.scratch<float>(thread) = frame.in<float>()[count - 1 - task];
        std::this_thread::yield();
        frame.out<float>()[task] = -*frame.scratch<float>(thread);
      });
    };
    program.steps.push_back(std::move(step));
  }
  return program;
}

TEST_F(ExecutableTest, ThreadedStepsShareTheArenaAsShapesAndCallersChange) {
  build(neg(neg(abs(neg(neg(x_))))), negate_on_threads);
  for (int round = 0; round < 40; ++round) {
    Floats input(3 + round % 13), expected(input.size());
    for (size_t i = 0; i < input.size(); ++i) input[i] = -(expected[i] = static_cast<float>(round + i));
    std::thread([&] { EXPECT_EQ(run(input), expected); }).join();
  }
}

[[gnu::noinline]] void negate_with_trail(const Frame& frame) {
  leave_trail();
  *frame.out<float>() = -*frame.in<float>();
}

TEST_F(ExecutableTest, ACallAfterAPauseRecordsWhichKernelsRun) {
  build(neg(x_), [](Graph share) {
    Program program{std::move(share)};
    const Node& node = program.graph.nodes[0];
    program.steps.push_back({"negate", node.origins, node.inputs, node.outputs});
    program.steps[0].run = negate_with_trail;
    return program;
  });
  const auto is_in_trail = [&] {
    return engine_->pool.trail().covers(reinterpret_cast<const void*>(&negate_with_trail));
  };
  EXPECT_EQ(run({1}), Floats{-1});
  EXPECT_FALSE(is_in_trail());
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_EQ(run({2}), Floats{-2});
  EXPECT_TRUE(is_in_trail());
}

}  // namespace
}  // namespace slipstream
