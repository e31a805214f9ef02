// The C API: memory.
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "nnapi/objects.h"

using namespace slipstream;
using namespace slipstream::nnapi;

struct ANeuralNetworksMemoryDesc {
  std::optional<nn::Operand> operand;
  nn::Extents dims;
  std::vector<Role> roles;
  bool is_finished = false;
};

namespace {

ANeuralNetworksMemoryDesc& open_description(ANeuralNetworksMemoryDesc* description) {
  expect_present(description);
  expect_state(!description->is_finished, "the description is finished");
  return *description;
}

void add_role(ANeuralNetworksMemoryDesc* handle, const ANeuralNetworksCompilation* compilation, bool is_output,
              uint32_t position, float frequency) {
  expect_present(compilation);
  ANeuralNetworksMemoryDesc& description = open_description(handle);
  expect_state(compilation->runner != nullptr, "the compilation is not finished");
  const nn::OperandIds& ids = is_output ? compilation->model->outputs : compilation->model->inputs;
  require(position < ids.size(), "there is no such input or output");
  require(frequency > 0 && frequency <= 1, "the frequency must be above 0 and at most 1");
  const Role role{compilation->runner.get(), is_output, position};
  require(std::find(description.roles.begin(), description.roles.end(), role) == description.roles.end(),
          "the role was already added");
  const nn::Operand& operand = compilation->model->operands[ids[position]];
  const nn::Operand& earlier = description.operand.value_or(operand);
  require(operand.type == earlier.type && operand.scale == earlier.scale && operand.zero_point == earlier.zero_point,
          "the roles differ in type or quantisation");
  merge_extents(description.dims, operand.dims);
  description.operand = operand;
  description.roles.push_back(role);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int ANeuralNetworksMemory_createFromFd(size_t size, int protection, int fd, size_t offset,
                                       ANeuralNetworksMemory** memory) {
  return guarded([&] {
    expect_present(memory);
    *memory = nullptr;
    struct stat file = {};
    require(size > 0 && fstat(fd, &file) == 0, "the size is 0, or the file is not open");
    require((protection & ~(PROT_READ | PROT_WRITE)) == 0, "memory can only be mapped for reading and writing");
    // Touching a mapping beyond the end of its file would end the process.
    const auto available = static_cast<size_t>(file.st_size);
    require(!S_ISREG(file.st_mode) || (offset <= available && size <= available - offset), "the file is too short");
    void* mapped = mmap(nullptr, size, protection, MAP_SHARED, fd, static_cast<off_t>(offset));
    if (mapped == MAP_FAILED) throw Failure(nn::unmappable, "the file cannot be mapped");
    const std::shared_ptr<void> owner(mapped, [size](void* start) { munmap(start, size); });
    *memory = new ANeuralNetworksMemory{std::make_shared<Region>(Region{
        static_cast<std::byte*>(mapped), size, (protection & PROT_READ) != 0, (protection & PROT_WRITE) != 0, owner})};
  });
}

int ANeuralNetworksMemory_createFromAHardwareBuffer(const void* buffer, ANeuralNetworksMemory** memory) {
  return guarded([&] {
    expect_present(buffer, memory);
    *memory = nullptr;
    throw Failure(nn::unmappable, "there are no hardware buffers");
  });
}

int ANeuralNetworksMemory_createFromDesc(const ANeuralNetworksMemoryDesc* description, ANeuralNetworksMemory** memory) {
  return guarded([&] {
    expect_present(description, memory);
    *memory = nullptr;
    expect_state(description->is_finished, "the description is not finished");
    nn::Operand operand = description->operand.value_or(nn::Operand{});
    operand.dims = description->dims;
    if (!operand.has_known_size()) throw Failure(nn::op_failed, "the memory's shape is not fully known");
    const auto buffer = std::make_shared<Buffer>(operand.bytes());
    *memory = new ANeuralNetworksMemory{std::make_shared<Region>(Region{
        buffer->data(), static_cast<size_t>(operand.bytes()), true, true, buffer, operand, description->roles, false})};
  });
}

int ANeuralNetworksMemory_copy(const ANeuralNetworksMemory* source, const ANeuralNetworksMemory* target) {
  return guarded([&] {
    expect_present(source, target);
    const Region& from = *source->region;
    Region& to = *target->region;
    const bool has_value = from.is_initialized;
    if (to.operand && &to != &from) to.is_initialized = false;  // As a failure must leave it.
    require(has_value && from.is_readable && to.is_writable, "the memory cannot be read or written");
    require(!from.operand || !to.operand || from.operand->dims == to.operand->dims, "the shapes differ");
    require(from.size == to.size, "the sizes differ");
    std::memmove(to.data, from.data, from.size);
    to.is_initialized = true;
  });
}

void ANeuralNetworksMemory_free(ANeuralNetworksMemory* memory) { delete memory; }

int ANeuralNetworksMemoryDesc_create(ANeuralNetworksMemoryDesc** description) {
  return guarded([&] {
    expect_present(description);
    *description = nullptr;
    *description = new ANeuralNetworksMemoryDesc;
  });
}

void ANeuralNetworksMemoryDesc_free(ANeuralNetworksMemoryDesc* description) { delete description; }

int ANeuralNetworksMemoryDesc_addInputRole(ANeuralNetworksMemoryDesc* description,
                                           const ANeuralNetworksCompilation* compilation, uint32_t index,
                                           float frequency) {
  return guarded([&] { add_role(description, compilation, false, index, frequency); });
}

int ANeuralNetworksMemoryDesc_addOutputRole(ANeuralNetworksMemoryDesc* description,
                                            const ANeuralNetworksCompilation* compilation, uint32_t index,
                                            float frequency) {
  return guarded([&] { add_role(description, compilation, true, index, frequency); });
}

int ANeuralNetworksMemoryDesc_setDimensions(ANeuralNetworksMemoryDesc* description, uint32_t rank,
                                            const uint32_t* dims) {
  return guarded([&] {
    if (rank > 0) expect_present(dims);
    merge_extents(open_description(description).dims, {dims, dims + rank});
  });
}

int ANeuralNetworksMemoryDesc_finish(ANeuralNetworksMemoryDesc* description) {
  return guarded([&] {
    require(!open_description(description).roles.empty(), "the description has no role");
    description->is_finished = true;
  });
}

}  // extern "C"
#pragma GCC visibility pop
