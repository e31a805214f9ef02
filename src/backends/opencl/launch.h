// Work for the device as plain data: which kernel, with which parameters, on which buffers.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/opencl/device.h"
#include "runtime/step.h"

namespace slipstream::opencl {

#include "backends/opencl/cl/enums.cl"

// Kernels index with 32 bits, and need room to step past an edge.
constexpr Index kMostElements = Index{1} << 29;

// The macros that a kernel's source is given. Each stands for a literal, or for an entry of a table that the launch
// binds. Launches that have the same macros share a program.
class Parameters {
 public:
  // Unless `specialized`, shapes go into the table too: programs are then slower, but a few serve every model.
  explicit Parameters(bool specialized);

  void literal(std::string_view name, Index number);
  void shape(std::string_view name, Index number);  // Something that a resized input seldom changes.
  void value(std::string_view name, Index number);
  void real(std::string_view name, float number);

  // NAME(i), for up to `capacity` numbers.
  void shapes(std::string_view name, std::span<const int32_t> numbers, size_t capacity);
  void values(std::string_view name, std::span<const int32_t> numbers, size_t capacity);

  // NAME(ACTION) does ACTION(0), ACTION(1)...
  void repetition(std::string_view name, Index count);

  const std::string& defines() const { return defines_; }
  const std::vector<int32_t>& table() const { return table_; }

 private:
  bool specialized_;
  std::string defines_;
  std::vector<int32_t> table_;
};

// Throws if the number does not fit.
int32_t to_int32(Index number);

using Grid = std::array<Index, 3>;

constexpr int kNeverTuned = 4;  // The level of a variant that is only there for devices with low limits.

// One way to divide a launch's work. All of a launch's give the same results, but for the order of float sums.
struct Variant {
  std::string name;     // As the tuning file has it.
  std::string defines;  // Beside the launch's.
  Grid groups;
  Grid group;
  int level = 1;          // The lowest level of tuning that tries it.
  Index local_bytes = 0;  // About; the built kernel is asked too.
};

std::string define(std::string_view name, Index number);

// For a kernel that takes groups of any size along one dimension.
std::vector<Variant> linear_variants(Index items, const std::string& name = {}, const std::string& defines = {});

using ValueId = int32_t;
constexpr ValueId kNoValue = -1;

// What a buffer holds at some time. Constants have their memory already, and the rest gets it from the pool.
struct Value {
  Index bytes;
  Memory constant = nullptr;
};

struct Launch {
  std::string_view kernel;  // A file of cl/.
  Parameters parameters;
  std::vector<ValueId> buffers = {};   // The arguments after the table. kNoValue for one that is not read.
  std::vector<Variant> variants = {};  // Without tuning, the first that the device can run is taken.
};

// The launches for a node and what was fused into it, which the report shows as one step.
struct Task {
  Step step;
  std::vector<Launch> launches = {};
};

// All that a share needs.
struct Schedule {
  std::vector<Value> values;
  std::vector<Task> tasks;
  std::vector<ValueId> inputs, outputs;  // As the graph's.
  std::vector<int> trailing_origins;     // Of nodes after the last task that need no launch.
};

}  // namespace slipstream::opencl
