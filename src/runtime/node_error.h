#pragma once

#include <exception>
#include <utility>
#include <vector>

#include "base/error.h"

namespace slipstream {

// An error that belongs to particular operators, which the front end can name.
class NodeError : public Error {
 public:
  NodeError(const std::exception& cause, std::vector<int> origins) : Error(cause.what()), origins(std::move(origins)) {}

  std::vector<int> origins;  // See Node::origins.
};

}  // namespace slipstream
