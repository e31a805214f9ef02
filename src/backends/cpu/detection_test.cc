#include <gtest/gtest.h>

#include <cmath>

#include "testing/test_graph.h"

namespace slipstream::testing {
namespace {

TEST(Detection, MatchesTheReference) {
  for (unsigned seed = 0; seed < 80; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const auto pick = [&](int min, int max) { return static_cast<int>(test.pick(min, max)); };
    const ops::DetectionPostProcess op{
        .classes = pick(1, test.one_of({4, 140})),
        .max_detections = pick(1, 30),
        .classes_per_detection = pick(1, 3),
        .detections_per_class = pick(1, 8),
        .per_class = pick(0, 1) == 1,
        .score_threshold = test.one_of({0.0F, 0.5F, 0.98F}),
        .overlap_threshold = test.one_of({0.001F, 0.2F, 0.6F}),
        .y_scale = 10,
        .x_scale = 9,
        .height_scale = 5,
        .width_scale = 4,
    };
    const Index boxes = seed % 4 == 3 ? test.pick(1500, 4000) : test.pick(1, 120);  // Many get a shortlist.
    const DType type = test.one_of({DType::f32, DType::u8});
    const bool is_float = type == DType::f32;
    const Quantization unit = is_float ? Quantization{} : Quantization{1.0F / 256};
    const Spread positive = is_float ? Spread{0, 1} : Spread{};
    const TensorId encodings = test.input(type, {1, boxes, test.pick(4, 6)}, test.quantization(type, 2));
    const TensorId scores = test.input(type, {1, boxes, op.classes + test.pick(0, 1)}, unit, positive);
    test.add_many(op, {encodings, scores, test.constant(type, {boxes, 4}, unit, positive)}, std::vector<Tensor>(4));
    expect_matches_reference(test, {});
  }
}

// The shortlist then ends at a score of zero, and its few boxes do not suffice. Empty boxes hide nothing.
TEST(Detection, ManyBoxesWithHardlyAnyScore) {
  TestGraph test(1);
  constexpr Index kBoxes = 3000;
  const ops::DetectionPostProcess op{.classes = 1,
                                     .max_detections = 20,
                                     .classes_per_detection = 1,
                                     .detections_per_class = 20,
                                     .per_class = false,
                                     .score_threshold = 0,
                                     .overlap_threshold = 0.5F,
                                     .y_scale = 10,
                                     .x_scale = 10,
                                     .height_scale = 5,
                                     .width_scale = 5};
  const TensorId scores = test.add(ops::Clamp{0}, {test.input(DType::f32, {1, kBoxes, 1}, {}, {-500, 1})});
  const TensorId anchors = test.add(ops::Clamp{0}, {test.input(DType::f32, {kBoxes, 4})});
  test.add_many(op, {test.input(DType::f32, {1, kBoxes, 4}), scores, anchors}, std::vector<Tensor>(4));
  expect_matches_reference(test, {});
}

TEST(Suppression, MatchesTheReference) {
  for (unsigned seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph test(seed);
    const auto number = [&](double value) { return test.constant(DType::f32, {}, {}, {value, value + 1e-9}); };
    const Index count = seed == 1 ? 0 : test.pick(1, 150);
    TensorId boxes = test.input(DType::f32, {count, 4}, {}, {0, 6}),
             scores = test.input(DType::f32, {count}, {}, {0, 6});
    if (seed % 4 == 0) test.set(boxes, test.pick(0, 4 * count - 1), test.one_of({NAN, INFINITY}));
    // Whole numbers make empty boxes, and ties among overlaps and among scores.
    if (seed % 3 == 0) boxes = test.add(ops::Unary{ops::Unary::round}, {boxes});
    if (seed % 2 == 0) scores = test.add(ops::Unary{ops::Unary::round}, {scores});
    const bool has_sigma = test.pick(0, 2) > 0;
    std::vector<Tensor> results = {{DType::i32}, {DType::i32}};
    if (has_sigma) results.insert(results.begin() + 1, {DType::f32});
    test.add_many(ops::NonMaxSuppression{},
                  {boxes, scores, number(test.one_of({-0.1, 0.25, 0.5, 0.9, 1.5})), number(test.one_of({-1, 1, 5, 7})),
                   has_sigma ? number(test.one_of({0.0, 0.1, 2.0})) : kNoTensor,
                   test.integers({static_cast<int32_t>(test.pick(0, 70))}, {})},
                  results);
    EXPECT_TRUE(expect_matches_reference(test, {}).ends_with("non_max_suppression\n"));
  }
}

}  // namespace
}  // namespace slipstream::testing
