// A finished model on the engine.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "nnapi/import.h"
#include "runtime/executable.h"

namespace slipstream::nnapi {

struct OrderedModel : nn::Model {
  std::vector<size_t> order;  // See import_model.
};

struct Region;

// An input or output of one execution.
struct Argument {
  bool is_set = false;
  std::byte* data = nullptr;  // Null if it is omitted.
  size_t length = 0;
  nn::Extents dims = {};
  std::shared_ptr<Region> region = nullptr;  // If it lies in a memory object.
};

// What SLIPSTREAM_OPTIONS asks for.
Log log_from_environment();

class Runner {
 public:
  // Plans at once if the inputs' shapes are known. Throws if an operation cannot be run.
  explicit Runner(std::shared_ptr<const OrderedModel> model);

  // Completes the outputs' `dims`. If one does not fit its memory, it computes nothing and returns false.
  // Calls from several threads take turns.
  bool run(const std::vector<Argument>& inputs, std::vector<Argument>& outputs);

 private:
  void plan(const InputShapes& shapes);

  std::shared_ptr<const OrderedModel> model_;
  Log log_;
  std::unique_ptr<Backend> accelerated_, reference_;
  std::unique_ptr<Engine> engine_;

  std::mutex mutex_;
  InputShapes shapes_;
  std::unique_ptr<Executable> executable_;
  nn::OperandIds states_;
};

}  // namespace slipstream::nnapi
