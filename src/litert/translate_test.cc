#include "litert/translate.h"

#include <gtest/gtest.h>

#include "abi/litert_ops.h"
#include "base/error.h"

namespace slipstream::litert {
namespace {

constexpr int kInputs[] = {0};
constexpr int kOutputs[] = {1};

HostNode host_node(int code, int version) { return {code, version, {}, nullptr, {}, kInputs, kOutputs, {}}; }

std::string refusal(const HostNode& node) {
  Graph graph;
  graph.tensors.resize(2);
  try {
    EXPECT_EQ(translate(node, graph).size(), 1U);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

// Today's hosts refuse to load these themselves; a later one will offer them.
TEST(Translate, DeclinesWhatIsNewerThanItKnows) {
  EXPECT_EQ(refusal(host_node(abi::builtin_code("RELU"), 3)), "");
  EXPECT_EQ(refusal(host_node(abi::builtin_code("RELU"), 4)), "version 4 of the operator is newer than the known 3");
  EXPECT_EQ(refusal(host_node(999, 1)), "the operator is not supported");
  EXPECT_EQ(operator_name(host_node(999, 1)), "BUILTIN_999");
}

TEST(Translate, DeclinesANodeWithoutItsParameters) {
  EXPECT_EQ(refusal(host_node(abi::builtin_code("SOFTMAX"), 1)), "its parameters are missing");
}

}  // namespace
}  // namespace slipstream::litert
