// Classifies an image with LiteRT's C API and Slipstream:  classify MODEL.tflite IMAGE.ppm LABELS.txt
#include <algorithm>
#include <cstdio>
#include <fstream>
#include <memory>
#include <slipstream/slipstream.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "litert_c_api.h"

namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

void check(bool condition, const std::string& complaint) {
  if (!condition) throw std::runtime_error(complaint);
}

struct Image {
  long width = 0, height = 0;
  std::vector<unsigned char> rgb;
};

Image read_ppm(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  Image image;
  std::string magic;
  int brightest = 0;
  file >> magic >> image.width >> image.height >> brightest;
  file.ignore();
  const auto is_sane = [](long extent) { return extent > 0 && extent <= 16384; };
  check(file && magic == "P6" && brightest == 255 && is_sane(image.width) && is_sane(image.height),
        path + " is not a binary 8-bit PPM image");
  image.rgb.resize(image.width * image.height * 3);
  check(file.read(reinterpret_cast<char*>(image.rgb.data()), image.width * image.height * 3).good(),
        path + " is cut short");
  return image;
}

bool is_usable(TfLiteType type) { return type == kTfLiteFloat32 || type == kTfLiteUInt8 || type == kTfLiteInt8; }

// Takes the nearest pixel, and scales it as MobileNets expect.
void fill_input(TfLiteTensor* input, const Image& image) {
  const TfLiteType type = TfLiteTensorType(input);
  check(is_usable(type) && TfLiteTensorNumDims(input) == 4 && TfLiteTensorDim(input, 0) == 1 &&
            TfLiteTensorDim(input, 3) == 3,
        "the model does not take one RGB image");
  const long height = TfLiteTensorDim(input, 1), width = TfLiteTensorDim(input, 2);
  void* data = TfLiteTensorData(input);
  for (long i = 0; i < height * width * 3; ++i) {
    const long row = i / 3 / width * image.height / height, column = i / 3 % width * image.width / width;
    const int value = image.rgb[(row * image.width + column) * 3 + i % 3];
    if (type == kTfLiteFloat32) static_cast<float*>(data)[i] = static_cast<float>(value) / 127.5f - 1;
    if (type == kTfLiteUInt8) static_cast<uint8_t*>(data)[i] = static_cast<uint8_t>(value);
    if (type == kTfLiteInt8) static_cast<int8_t*>(data)[i] = static_cast<int8_t>(value - 128);
  }
}

template <class T>
long position_of_largest(const TfLiteTensor* scores) {
  const T* first = static_cast<const T*>(TfLiteTensorData(scores));
  return std::max_element(first, first + TfLiteTensorByteSize(scores) / sizeof(T)) - first;
}

long best_class(const TfLiteTensor* scores) {
  const TfLiteType type = TfLiteTensorType(scores);
  check(is_usable(type), "the model does not give scores");
  if (type == kTfLiteFloat32) return position_of_largest<float>(scores);
  return type == kTfLiteUInt8 ? position_of_largest<uint8_t>(scores) : position_of_largest<int8_t>(scores);
}

std::string line_of(const std::string& path, long number) {
  std::ifstream file(path);
  std::string line;
  for (long i = 0; i <= number; ++i) check(!std::getline(file, line).fail(), path + " lacks the label");
  return line;
}

std::string classify(const std::string& model_path, const std::string& image_path, const std::string& labels_path) {
  slipstream::Options options;
  options.number_of_threads = 0;  // Automatic.
  options.logging_severity = slipstream::Severity::info;
  const slipstream::Delegate delegate(options);
  check(static_cast<bool>(delegate), delegate.error());

  const Owned<TfLiteModel> model(TfLiteModelCreateFromFile(model_path.c_str()), TfLiteModelDelete);
  check(model != nullptr, model_path + " is not a model");
  const Owned<TfLiteInterpreterOptions> settings(TfLiteInterpreterOptionsCreate(), TfLiteInterpreterOptionsDelete);
  TfLiteInterpreterOptionsAddDelegate(settings.get(), delegate.get());
  const Owned<TfLiteInterpreter> interpreter(TfLiteInterpreterCreate(model.get(), settings.get()),
                                             TfLiteInterpreterDelete);
  check(interpreter && TfLiteInterpreterAllocateTensors(interpreter.get()) == kTfLiteOk, "the model cannot be loaded");

  fill_input(TfLiteInterpreterGetInputTensor(interpreter.get(), 0), read_ppm(image_path));
  check(TfLiteInterpreterInvoke(interpreter.get()) == kTfLiteOk, "the model cannot be run");
  return line_of(labels_path, best_class(TfLiteInterpreterGetOutputTensor(interpreter.get(), 0)));
}

}  // namespace

int main(int count, char** arguments) {
  try {
    check(count == 4, "usage: classify MODEL.tflite IMAGE.ppm LABELS.txt");
    std::puts(classify(arguments[1], arguments[2], arguments[3]).c_str());
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "classify: %s\n", error.what());
    return 1;
  }
}
