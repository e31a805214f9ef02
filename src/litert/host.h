// One subgraph of a LiteRT interpreter, through whichever interface the host offers.
#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "abi/litert.h"
#include "litert/host_view.h"

namespace slipstream::litert {

// Valid only during the host's call.
struct HostTensor {
  abi::TensorType type;
  abi::Allocation allocation;
  const void* data;
  size_t bytes;
  std::string_view name;
  bool is_variable;
  bool has_open_extent;  // The model says that an extent may change.
  bool was_delegated;    // Some delegate writes it, or did before it was undone.
  abi::PerTensorQuantization per_tensor;
  abi::Quantization quantization;
  const abi::Sparsity* sparsity;
};

// Made afresh for each call from the host. Failures are thrown as Errors.
class Host {
 public:
  // Only while the delegate is being applied:
  virtual std::vector<int> execution_plan() = 0;
  virtual HostNode node(int index) = 0;
  // False if the interface may be hiding something about the node that changes its meaning.
  virtual bool shows_all_of(const HostNode& node) = 0;
  // The results that something beside the nodes may read: the graph's outputs, or all if the host preserves all.
  virtual std::vector<int> exposed_tensors() = 0;
  // False if the interpreter has no such subgraph.
  virtual bool visit_subgraph(int index, const std::function<void(Host&)>& visit) = 0;
  // The host groups the nodes into partitions, and calls `create_partition` (kernel.h) for each.
  virtual void replace(const std::vector<int>& nodes) = 0;
  virtual std::optional<int> threads() = 0;
  virtual const void* code() = 0;  // The address of one of the host's functions.

  // At any time:
  virtual const void* address() = 0;  // Tells live subgraphs apart; a later interpreter may have the same.
  virtual int tensor_count() = 0;
  virtual HostTensor tensor(int index) = 0;
  virtual Dims shape(int index) = 0;
  virtual void* data(int index) = 0;
  virtual void resize(int index, const Dims& shape) = 0;
  // Takes the tensor out of the host's arena: it then gets its memory when it is resized, even during a run.
  virtual void make_dynamic(int index) = 0;
  virtual abi::Profiler* profiler() = 0;
  virtual void report_error(const char* message) = 0;

 protected:
  ~Host() = default;
};

inline std::string_view or_empty(const char* name) { return name != nullptr ? name : ""; }

// What to tell the user. It allocates nothing.
const char* cause_of(const std::exception& error);

// An array in the host's form, from malloc.
abi::IntArray* new_int_array(std::span<const int> values);
abi::IntArray* new_int_array(const Dims& shape);

}  // namespace slipstream::litert
