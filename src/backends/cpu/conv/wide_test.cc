// Layers with hundreds of channels, whose pixels lie otherwise in a chain's buffers than those of the other tests.
#include "testing/test_net.h"

namespace slipstream::testing {
namespace {

Index any_width(Net& net) {
  return net.one_of<Index>(
      {net.pick(1, 4), net.pick(5, 24), 64, 128, 128, 192, 256, 256, 512, 1024, net.pick(65, 600)});
}

// Of a size that the reference soon has.
TensorId add_layer(Net& net, TensorId x) {
  constexpr Index kMostProducts = 8 << 20;
  const Dims shape = net.graph[x].shape;
  const Index inputs = shape[3], kind = net.pick(0, 7);
  ops::Window window = net.any_window(shape[1], shape[2], kind <= 3);
  if (net.pick(0, 1) == 0) {
    const Index size = net.pick(1, 3), stride = net.pick(1, 2);
    window = {.size = {size, size, 1}, .stride = {stride, stride, 1}, .padding = Padding::same};
  }
  const Index height = window.size[0], width = window.size[1];
  const Index most = std::max<Index>(1, kMostProducts / (elements(shape) * height * width));
  if (kind <= 1) {
    const Index groups = inputs % 4 == 0 && net.pick(0, 4) == 0 ? net.one_of<Index>({2, 4, inputs / 4}) : 1;
    return net.convolve(x, ops::Conv2D{window, net.activation()},
                        {round_up(std::min(any_width(net), most), groups), height, width, inputs / groups});
  }
  if (kind <= 3 && !is_dynamic(net))
    return net.convolve(x, ops::DepthwiseConv2D{window, net.activation()}, {1, height, width, inputs});
  if ((kind == 4 || kind == 5) && shape[1] * shape[2] <= 400)
    return net.convolve(x, ops::TransposeConv2D{window, net.activation()},
                        {std::min(any_width(net), most), height, width, inputs});
  if (kind == 6 || !net.types.is_float()) return net.add(ops::Pool{ops::Pool::max, window}, {x});
  return net.layer(ops::Binary{net.one_of({ops::Binary::add, ops::Binary::mul})}, {x, net.image({1, 1, 1, inputs})});
}

TEST(WideLayers, MatchTheReference) {
  for_each_case(12, [](Net& net) {
    const auto side = [&](Index most) { return net.one_of<Index>({1, net.pick(2, 9), net.pick(2, most)}); };
    TensorId x = net.image({net.one_of<Index>({1, 1, 2}), side(30), side(40), any_width(net)});
    // A step's difference in these types would grow from layer to layer.
    const Index layers = is_dynamic(net) || net.types.activations == DType::i16 ? 1 : net.pick(1, 3);
    for (Index i = 0; i < layers; ++i) x = add_layer(net, x);
    const bool is_fixed = !net.types.is_float() && net.pick(0, 4) == 0;
    expect_matches_reference(net, net.tolerance(kWinogradGrowth * static_cast<double>(layers)), {},
                             is_fixed ? Rounding::fixed_point : Rounding::float32);
  });
}

}  // namespace
}  // namespace slipstream::testing
