#include "fuzz/host.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <set>

#include "base/scope_exit.h"
#include "fuzz/targets.h"
#include "litert/handles.h"

namespace slipstream::fuzz {
namespace {

using abi::Allocation;
using abi::items;
using abi::Status;

abi::TensorType host_type(DType type) {
  int code = 1;
  while (litert::to_dtype(static_cast<abi::TensorType>(code)) != type) ++code;
  return static_cast<abi::TensorType>(code);
}

Dims dims_of(const abi::Tensor& tensor) {
  Dims shape;
  for (const int extent : items(tensor.dims)) shape.push_back(extent);
  return shape;
}

// One subgraph, all of whose claimed nodes become one partition.
class Interpreter : private abi::Context {
 public:
  Interpreter(const Model& model, bool shows_all_results, Outcome& outcome)
      : abi::Context{}, model_(model), outcome_(outcome), tensors_(model.tensors.size()) {
    for (size_t index = 0; index < model.tensors.size(); ++index) describe_tensor(index);
    std::set<int> read;
    for (const ModelNode& node : model.nodes) {
      describe_node(node);
      read.insert(node.inputs.begin(), node.inputs.end());
    }
    for (const ModelNode& node : model.nodes) {
      for (const int id : node.outputs) {
        if (id >= 0 && (shows_all_results || !read.contains(id))) shown_.insert(id);
      }
    }
    offer_functions();
  }

  Interpreter(const Interpreter&) = delete;

  ~Interpreter() {
    if (partition_.user_data != nullptr) kernel_.free(this, partition_.user_data);
  }

  bool apply(abi::Delegate* delegate) { return delegate->prepare(this, delegate) == Status::ok; }

  bool invoke(Index growth) {
    for (int id = 0; id < std::ssize(model_.tensors); ++id) {
      const ModelTensor& source = model_.tensors[id];
      if (source.role == ModelTensor::constant || written_.contains(id)) continue;
      Dims shape = source.shape;
      for (int axis = 1; source.role == ModelTensor::input && axis < shape.size() - 1; ++axis) shape[axis] += growth;
      if (!allocate(tensors_[id], shape)) return false;
      auto* data = static_cast<uint8_t*>(tensors_[id].data);
      std::fill_n(data, tensors_[id].bytes, 0);
      for (size_t done = 0; done < tensors_[id].bytes && !source.values.empty(); done += source.values.size()) {
        std::memcpy(data + done, source.values.data(), std::min(source.values.size(), tensors_[id].bytes - done));
      }
    }
    return partition_.user_data == nullptr ||
           (kernel_.prepare(this, &partition_) == Status::ok && kernel_.invoke(this, &partition_) == Status::ok);
  }

  void read_values() {
    for (int id = 0; id < std::ssize(model_.tensors); ++id) {
      const abi::Tensor& tensor = tensors_[id];
      if (tensor.allocation_type == Allocation::read_only || (written_.contains(id) && !shown_.contains(id))) continue;
      if (tensor.data == nullptr) continue;  // A folded constant that the delegate keeps to itself.
      outcome_.values[id] = {dims_of(tensor), bytes_of(static_cast<const uint8_t*>(tensor.data), tensor.bytes)};
    }
  }

 private:
  static Interpreter& self(abi::Context* context) { return *static_cast<Interpreter*>(context); }

  template <class T>
  T* keep(T value) {
    const auto kept = std::make_shared<T>(std::move(value));
    kept_.push_back(kept);
    return kept.get();
  }

  template <class T>
  abi::Array<T>* array(const std::vector<T>& values) {
    std::vector<int>& words = *keep(std::vector<int>(values.size() + 1, static_cast<int>(values.size())));
    if (!values.empty()) std::memcpy(&words[1], values.data(), values.size() * sizeof(T));
    return reinterpret_cast<abi::Array<T>*>(words.data());
  }

  abi::IntArray* array(const Dims& shape) { return array(std::vector<int>(shape.begin(), shape.end())); }

  abi::Quantization describe_scales(const Quantization& quantization) {
    if (!quantization.varying) return {};
    const VaryingScales& varying = *quantization.varying;
    if (varying.block_size == 0) {
      const abi::AffineQuantization affine{array(varying.scales), array(varying.zero_points), varying.axis};
      return {abi::Quantization::affine, keep(affine)};
    }
    abi::Tensor& scales = tensors_.emplace_back();
    scales.type = abi::TensorType::f32;
    scales.allocation_type = Allocation::read_only;
    scales.data = keep(varying.scales)->data();
    scales.bytes = varying.scales.size() * sizeof(float);
    const auto index = static_cast<int>(tensors_.size() - 1);
    return {abi::Quantization::blockwise,
            keep(abi::BlockwiseQuantization{index, -1, static_cast<int>(varying.block_size)})};
  }

  abi::Sparsity* describe_sparsity(const SparseForm& form) {
    std::vector<abi::SparseLevel>& levels = *keep(std::vector<abi::SparseLevel>(form.levels.size()));
    for (size_t i = 0; i < levels.size(); ++i) {
      const SparseForm::Level& level = form.levels[i];
      levels[i] = {level.is_compressed ? abi::SparseLevel::compressed : abi::SparseLevel::dense, level.dense_size,
                   array(level.segments), array(level.indices)};
    }
    return keep(
        abi::Sparsity{array(form.order), array(form.block_map), levels.data(), static_cast<int>(levels.size())});
  }

  void describe_tensor(size_t index) {
    const ModelTensor& source = model_.tensors[index];
    const abi::Quantization quantization = describe_scales(source.quantization);
    abi::Tensor& tensor = tensors_[index];
    tensor.type = host_type(source.type);
    tensor.dims = array(source.shape);
    tensor.params = {source.quantization.scale, source.quantization.zero_point};
    tensor.quantization = quantization;
    tensor.is_variable = source.role == ModelTensor::state;
    tensor.sparsity = source.sparse ? describe_sparsity(*source.sparse) : nullptr;
    tensor.allocation_type = source.role == ModelTensor::constant ? Allocation::read_only : Allocation::arena;
    if (source.role != ModelTensor::constant) return;
    tensor.data = keep(source.values)->data();
    tensor.bytes = source.values.size();
  }

  void describe_node(const ModelNode& source) {
    const litert::HostNode& view = shown_nodes_.emplace_back(source).view;
    abi::Node& node = nodes_.emplace_back();
    node.inputs = array(source.inputs);
    node.outputs = array(source.outputs);
    node.intermediates = array(source.intermediates);
    node.builtin_data = const_cast<void*>(view.params);
    node.custom_initial_data = view.custom_options.data();
    node.custom_initial_data_size = static_cast<int>(view.custom_options.size());
    abi::Registration& registration = registrations_.emplace_back();
    registration.builtin_code = view.code;
    registration.custom_name = source.name.c_str();
    registration.version = view.version;
    plan_.push_back(static_cast<int>(plan_.size()));
  }

  bool allocate(abi::Tensor& tensor, const Dims& shape) {
    Index bound = 1;
    for (const Index extent : shape) {
      bound *= std::max<Index>(extent, 1);
      if (extent >= 0 && bound <= kMostHostElements) continue;
      outcome_.host_failed = true;
      outcome_.error = text("the host has no memory for the shape ", shape);
      return false;
    }
    tensor.dims = array(shape);
    tensor.bytes = byte_size(litert::to_dtype(tensor.type).value_or(DType::u8), elements(shape));
    tensor.data = (memory_[&tensor] = Bytes(tensor.bytes, 0xFF)).data();
    return true;
  }

  void take_nodes(const abi::Registration& kernel, const abi::IntArray* claimed, abi::Delegate* delegate) {
    for (const int index : plan_) {
      const ModelNode& node = model_.nodes[index];
      if (std::count(items(claimed).begin(), items(claimed).end(), index) > 0) {
        written_.insert(node.outputs.begin(), node.outputs.end());
      } else {
        shown_.insert(node.inputs.begin(), node.inputs.end());
      }
    }
    std::vector<int> outputs;
    std::set_intersection(written_.begin(), written_.end(), shown_.begin(), shown_.end(), std::back_inserter(outputs));
    const abi::DelegateParams params{delegate, const_cast<abi::IntArray*>(claimed), nullptr, array(outputs)};
    kernel_ = kernel;
    partition_.user_data = kernel.init(this, reinterpret_cast<const char*>(&params), 0);
  }

  abi::Context* body(int index) {
    if (index < 1 || index > std::ssize(kBodies)) return nullptr;
    Model& model = *keep(Model{std::vector<ModelTensor>(3, {DType::f32}), {}});
    if (!kBodies[index - 1].empty()) model.nodes.push_back({std::string(kBodies[index - 1]), {0, 1}, {2}});
    const auto kept = std::make_shared<Interpreter>(model, false, outcome_);
    kept_.push_back(kept);
    return kept.get();
  }

  static void record_error(abi::Context* context, const char* format, ...) {
    char message[2048];
    std::va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    self(context).outcome_.error = message;
  }

  void offer_functions() {
    tensors = tensors_.data();
    tensors_size = tensors_.size();
    recommended_num_threads = 1;
    report_error = record_error;
    get_execution_plan = [](abi::Context* context, abi::IntArray** plan) {
      *plan = self(context).array(self(context).plan_);
      return Status::ok;
    };
    get_node_and_registration = [](abi::Context* context, int index, abi::Node** node, abi::Registration** kernel) {
      *node = &self(context).nodes_.at(index);
      *kernel = &self(context).registrations_.at(index);
      return Status::ok;
    };
    resize_tensor = [](abi::Context* context, abi::Tensor* tensor, abi::IntArray* dims) {
      const ScopeExit release([&] { std::free(dims); });
      abi::Tensor wanted{};
      wanted.dims = dims;
      return self(context).allocate(*tensor, dims_of(wanted)) ? Status::ok : Status::error;
    };
    replace_node_subsets = [](abi::Context* context, abi::PaddedRegistration kernel, const abi::IntArray* nodes,
                              abi::Delegate* delegate) {
      self(context).take_nodes(kernel.registration, nodes, delegate);
      return Status::ok;
    };
    preview_partitioning = [](abi::Context* context, const abi::IntArray*, abi::DelegateParams** found, int* count) {
      Interpreter& host = self(context);
      abi::IntArray* outputs = host.array(std::vector<int>(host.shown_.begin(), host.shown_.end()));
      *found = host.keep(abi::DelegateParams{nullptr, nullptr, nullptr, outputs});
      *count = 1;
      return Status::ok;
    };
    acquire_subgraph_context = [](abi::Context* context, int index, abi::Context** acquired) {
      *acquired = index == 0 ? context : self(context).body(index);
      return *acquired != nullptr ? Status::ok : Status::error;
    };
    release_subgraph_context = [](abi::Context*, int) { return Status::ok; };
  }

  const Model& model_;
  Outcome& outcome_;
  std::vector<std::shared_ptr<void>> kept_;
  std::vector<abi::Tensor> tensors_;
  std::map<const abi::Tensor*, Bytes> memory_;
  std::deque<ShownNode> shown_nodes_;
  std::vector<abi::Node> nodes_;
  std::vector<abi::Registration> registrations_;
  std::vector<int> plan_;
  std::set<int> shown_;    // Tensors that the host wants to see.
  std::set<int> written_;  // By claimed nodes.
  abi::Registration kernel_ = {};
  abi::Node partition_ = {};
};

}  // namespace

ShownNode::ShownNode(const ModelNode& node)
    : view{abi::builtin_code("CUSTOM"), 1, node.name, params_, node.options, node.inputs, node.outputs,
           node.intermediates} {
  const auto* builtin = std::find(std::begin(abi::kBuiltinNames), std::end(abi::kBuiltinNames), node.name);
  if (builtin != std::end(abi::kBuiltinNames)) view.code = static_cast<int>(builtin - abi::kBuiltinNames);
  Bytes params = node.params;
  // A host makes these pointers itself, so a model cannot spoil them.
  if (node.name.starts_with("odml.") || node.name == "STABLEHLO_COMPOSITE") {
    view.code = abi::builtin_code("STABLEHLO_COMPOSITE");
    const abi::CompositeParams composite{node.name.c_str(), 1, 1, node.options.data(), node.options.size()};
    params = bytes_of(&composite);
  } else if (node.name == "BUCKETIZE") {
    const abi::BucketizeParams bucketize{static_cast<int>(node.options.size() / sizeof(float)),
                                         reinterpret_cast<const float*>(node.options.data())};
    params = bytes_of(&bucketize);
  } else if (node.name == "VAR_HANDLE") {
    params = {};
  }
  std::copy_n(params.begin(), std::min(params.size(), sizeof params_), reinterpret_cast<uint8_t*>(params_));
}

Outcome run(const Model& model, const RunOptions& options) {
  abi::Delegate* delegate = litert::create_classic(options.options, {});
  const ScopeExit destroy([&] { litert::destroy(delegate); });
  Outcome outcome;
  Interpreter interpreter(model, options.shows_all_results, outcome);
  if (interpreter.apply(delegate)) {
    if (options.warm_up_growth != 0) interpreter.invoke(options.warm_up_growth);
    outcome = {};
    if (interpreter.invoke(0)) {
      interpreter.read_values();
    } else {
      verify(!outcome.error.empty(), "a call failed without a message");
    }
  }
  const Report report = litert::delegate_behind(delegate)->report();
  if (!report.subgraphs.empty()) outcome.report = report.subgraphs[0];
  return outcome;
}

}  // namespace slipstream::fuzz
