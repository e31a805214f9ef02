#include "backends/opencl/launch.h"

#include <bit>

#include "base/error.h"

namespace slipstream::opencl {

int32_t to_int32(Index number) {
  require(number >= INT32_MIN && number <= INT32_MAX, "the number ", number, " is too large for its kernels");
  return static_cast<int32_t>(number);
}

std::string define(std::string_view name, Index number) { return text("#define ", name, ' ', to_int32(number), '\n'); }

Parameters::Parameters(bool specialized) : specialized_(specialized) { literal("SPECIALIZED", specialized ? 1 : 0); }

void Parameters::literal(std::string_view name, Index number) { defines_ += define(name, number); }

void Parameters::shape(std::string_view name, Index number) {
  if (specialized_) return literal(name, number);
  value(name, number);
}

void Parameters::value(std::string_view name, Index number) {
  defines_ += text("#define ", name, " p[", table_.size(), "]\n");
  table_.push_back(to_int32(number));
}

void Parameters::real(std::string_view name, float number) {
  defines_ += text("#define ", name, " as_float(p[", table_.size(), "])\n");
  table_.push_back(std::bit_cast<int32_t>(number));
}

void Parameters::shapes(std::string_view name, std::span<const int32_t> numbers, size_t capacity) {
  if (!specialized_) return values(name, numbers, capacity);
  defines_ += text("#define ", name, "(i) (");
  for (size_t i = 0; i < numbers.size(); ++i) defines_ += text("(i) == ", i, " ? ", numbers[i], " : ");
  defines_ += "0)\n";
}

void Parameters::values(std::string_view name, std::span<const int32_t> numbers, size_t capacity) {
  require(numbers.size() <= capacity, "its kernels take at most ", capacity, " of ", name);
  defines_ += text("#define ", name, "(i) p[", table_.size(), " + (i)]\n");
  table_.insert(table_.end(), numbers.begin(), numbers.end());
  table_.resize(table_.size() + capacity - numbers.size());
}

void Parameters::repetition(std::string_view name, Index count) {
  defines_ += text("#define ", name, "(ACTION)");
  if (specialized_) {
    for (Index i = 0; i < count; ++i) defines_ += text(" ACTION(", i, ')');
  } else {
    defines_ += text(" for (int i = 0; i < p[", table_.size(), "]; ++i) ACTION(i)");
    table_.push_back(to_int32(count));
  }
  defines_ += '\n';
}

std::vector<Variant> linear_variants(Index items, const std::string& name, const std::string& defines) {
  constexpr std::pair<Index, int> kSizes[] = {{64, 1}, {256, 2},         {128, 3},        {32, 3},
                                              {16, 3}, {4, kNeverTuned}, {1, kNeverTuned}};
  std::vector<Variant> variants;
  for (const auto& [size, level] : kSizes) {
    variants.push_back({text(name, "group ", size), defines, {ceil_div(items, size), 1, 1}, {size, 1, 1}, level});
  }
  return variants;
}

}  // namespace slipstream::opencl
