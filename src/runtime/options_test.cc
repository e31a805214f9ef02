#include "runtime/options.h"

#include <gtest/gtest.h>

namespace slipstream {
namespace {

using Names = std::vector<std::string>;

Options parsed(std::string_view list) {
  Options options;
  set_options(options, list);
  return options;
}

bool fails_with(std::string_view list, std::string_view words) {
  try {
    parsed(list);
  } catch (const Error& error) {
    return std::string_view(error.what()).find(words) != std::string_view::npos;
  }
  return false;
}

TEST(Options, TakeValuesAsPeopleTypeThem) {
  const Options options =
      parsed(" Number_Of_Threads = 3 ; backends=cpuacc, CpuRef ,reduce-fp32-to-fp16=True,isa=PORTABLE");
  EXPECT_EQ(options.threads, 3);
  EXPECT_EQ(options.backends, (Names{"cpuacc", "CpuRef"}));
  EXPECT_TRUE(options.half_weights);
  EXPECT_EQ(options.isa, Isa::portable);
  EXPECT_FALSE(parsed("enable-internal-profiling=1,enable-internal-profiling=false").print_profile);
  EXPECT_FALSE(parsed("").threads);
}

TEST(Options, TakeJson) {
  const Options options =
      parsed(R"( {"keep-tensors": ["a;b", 7], "profile" : true, "serialize-to-dot": "\"\u00e9\ud83d\ude00\\"} )");
  EXPECT_EQ(options.kept_tensors, (Names{"a;b", "7"}));
  EXPECT_TRUE(options.profile);
  EXPECT_EQ(options.dot_path, "\"\u00e9\U0001F600\\");
}

TEST(Options, EveryTruncationOfJsonIsAnError) {
  const std::string_view json = R"({"keep-tensors": ["\u0041\n", 7], "profile": true})";
  for (size_t length = 1; length < json.size(); ++length) EXPECT_TRUE(fails_with(json.substr(0, length), "JSON"));
}

TEST(Options, ErrorsNameTheKeyAndWhatIsAllowed) {
  for (const char* value : {"65", "-1", "2x", "", "99999999999999999999"}) {
    EXPECT_TRUE(fails_with(text("number-of-threads=", value), "It takes 0 to 64.")) << value;
  }
  EXPECT_TRUE(fails_with("memory-import=perhaps", "'memory-import' cannot be 'perhaps'. It takes true or false."));
  EXPECT_TRUE(fails_with("backend=CpuAcc", "Did you mean 'backends'?"));
  EXPECT_TRUE(fails_with("num_threads=2", "Did you mean 'number-of-threads'?"));
  EXPECT_TRUE(fails_with("colour=red", "Unknown option 'colour'. The options are backends,"));
  EXPECT_TRUE(fails_with("CpuAcc", "Expected key=value"));
}

}  // namespace
}  // namespace slipstream
