#include "testing/test_net.h"

namespace slipstream::testing {
namespace {

TEST(Pool, WindowsAsWideAsTheImage) {
  for_each_case(4, [](Net& net) {
    const Index width = net.pick(2, 5);
    const ops::Window window{.size = {net.pick(1, 4), width + net.pick(0, 1), 1},
                             .stride = {net.pick(1, 3), width, 1},
                             .padding = Padding::same};
    const TensorId x = net.image({net.pick(1, 2), net.pick(4, 50), width, net.pick(1, 20)});
    net.add(ops::Pool{net.one_of({ops::Pool::max, ops::Pool::average}), window, net.activation()}, {x});
    expect_matches_reference(net, {.absolute = 1e-6});
  });
}

TEST(Pool, AnyWindow) {
  for_each_case(12, [](Net& net) {
    const Index height = net.pick(1, 20), width = net.pick(1, 30);
    ops::Pool pool{net.one_of({ops::Pool::max, ops::Pool::average}), net.any_window(height, width, false),
                   net.activation()};
    if (net.types.is_float() && net.pick(0, 3) == 0) pool.kind = ops::Pool::l2;
    if (net.pick(0, 4) == 0) pool.window = {.size = {height, width, 1}};
    net.add(pool, {net.image({net.pick(1, 2), height, width, net.pick(1, 70)})});
    const std::string kernels = expect_matches_reference(net, {2e-6, 0, net.types.activations == DType::i16 ? 1 : 0});
    EXPECT_TRUE(mentions(kernels, "pool") || height * width == 1 || pool.window.size[0] * pool.window.size[1] == 1 ||
                pool.window.size[0] == height)
        << kernels;
  });
}

// Few pixels of an even number make many ties.
TEST(Pool, AveragesOfWholeImagesRunAsReductions) {
  for_each_case(6, [](Net& net) {
    const bool is_small = net.pick(0, 1) == 0;
    const Index height = is_small ? 6 : net.pick(30, 128), width = is_small ? 7 : net.pick(30, 128);
    const Index channels = is_small ? net.pick(200, 900) : net.pick(10, 70);
    const ops::Window window{
        .size = {height + net.pick(0, 3), width, 1}, .stride = {height, width, 1}, .padding = Padding::same};
    net.add(ops::Pool{ops::Pool::average, window}, {net.image({net.pick(1, 2), height, width, channels})});
    const bool has_shorts = net.types.activations == DType::i16;
    EXPECT_EQ(expect_matches_reference(net, {1e-6, 0, has_shorts ? 1 : 0}), has_shorts ? "average pool\n" : "reduce\n");
  });
}

TEST(Pool, LongLinesAndFollowers) {
  for_each_case(3, [](Net& net) {
    const Index channels = net.one_of<Index>({1, 3, 20, 64, 130, 700}), height = net.pick(1, 6),
                width = 30'000 / channels + net.pick(0, 9);
    const ops::Pool pool{net.one_of({ops::Pool::max, ops::Pool::average}), net.any_window(height, width, false),
                         net.activation()};
    TensorId y = net.add(pool, {net.image({1, height, width, channels})});
    const bool convolves = !is_dynamic(net) && net.pick(0, 1) == 0;
    if (net.types.is_float()) y = net.add(ops::Binary{ops::Binary::add}, {y, net.image(Dims(net.graph[y].shape))});
    if (convolves) net.conv(y, 8, 1);
    expect_matches_reference(
        net, convolves ? net.tolerance(2) : Tolerance{2e-6, 0, net.types.activations == DType::i16 ? 1 : 0});
  });
}

// Pixels of whole vectors take one pass, by fours of their vectors or of the windows.
TEST(Pool, WindowsThatOverlapLittle) {
  for_each_case(16, [](Net& net) {
    const Index channels = net.one_of<Index>({net.pick(1, 15), 16, 48, 64, 96, 256, 320, net.pick(65, 300)});
    const Index stride = net.pick(2, 4), width = stride + net.pick(-1, 1);
    const ops::Window window{.size = {net.pick(width > 1 ? 1 : 2, 3), width, 1},
                             .stride = {net.pick(1, 3), stride, 1},
                             .padding = net.one_of({Padding::same, Padding::valid})};
    const TensorId x = net.image({1, net.pick(4, 6), net.pick(6, 40), channels});
    net.add(ops::Pool{net.one_of({ops::Pool::max, ops::Pool::average}), window, net.activation()}, {x});
    EXPECT_TRUE(
        mentions(expect_matches_reference(net, {1e-6, 0, net.types.activations == DType::i16 ? 1 : 0}), "pool"));
  });
}

TEST(Pool, WindowsThatLieInThePadding) {
  for_each_case(4, [](Net& net) {
    const Index stride = net.pick(1, 2);
    const ops::Window window{.size = {net.pick(1, 2), 2, 1},
                             .stride = {stride, stride, 1},
                             .padding = Padding::given,
                             .before = {3, 3, 0},
                             .after = {3, 3, 0}};
    net.add(ops::Pool{ops::Pool::max, window, {-1, 1}}, {net.image({1, 4, 12, net.one_of<Index>({5, 64, 256})})});
    EXPECT_TRUE(mentions(expect_matches_reference(net, {}), "pool"));
  });
}

TEST(Pool, SquaresOfFourPixels) {
  for_each_case(10, [](Net& net) {
    const Index channels = net.one_of<Index>({net.pick(1, 15), 16, net.pick(17, 63), 64, net.pick(65, 140)});
    const ops::Window window{
        .size = {2, 2, 1}, .stride = {2, 2, 1}, .padding = net.one_of({Padding::same, Padding::valid})};
    const TensorId x = net.image({net.pick(1, 2), net.pick(3, 9), net.pick(4, 40), channels});
    net.add(ops::Pool{net.one_of({ops::Pool::max, ops::Pool::average}), window, net.activation()}, {x});
    EXPECT_TRUE(mentions(expect_matches_reference(net, {.absolute = 1e-6}), "pool"));
  });
}

}  // namespace
}  // namespace slipstream::testing
