// Resource variables. The host's storage for them is out of reach, so we keep either all of them or none.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "litert/host.h"
#include "litert/tensors.h"
#include "runtime/arena.h"
#include "runtime/backend.h"

namespace slipstream::litert {

// A run reads the old value while it computes the new one beside it, so neither is ever copied.
class Variable {
 public:
  explicit Variable(std::string name) : name_(std::move(name)) {}

  // These throw if nothing has been assigned yet, or if it is not what the reader expects.
  const Dims& shape() const;
  void* read(DType type, Index bytes) const;

  // Memory for the next value, which `commit` makes the current one.
  void* stage(DType type, const Dims& shape);
  void commit() { current_ = 1 - current_; }

 private:
  struct Value {
    DType type = DType::f32;
    Dims shape;
    Index bytes = 0;
    std::byte* data = nullptr;
    Arena storage;
  };
  const Value& current() const;

  std::string name_;
  Value values_[2];
  int current_ = 0;
};

class Variables {
 public:
  // Why the variables must stay with the host, if they must. The first call looks through all subgraphs.
  const Refusal& refusal(Host& host, ConstantPool& pool);

  Variable& named_by(const HostNode& var_handle);

 private:
  bool surveyed_ = false;
  Refusal refusal_;
  std::map<std::pair<std::string, std::string>, Variable> by_name_;
};

}  // namespace slipstream::litert
