// A user of LiteRT's C API that knows nothing of Slipstream: application MODEL. It adds XNNPACK and then the spy, makes
// two interpreters from those options and one from none, and prints each first result for an input of ones.
#include <stddef.h>
#include <stdio.h>

void* TfLiteModelCreateFromFile(const char* path);
void TfLiteModelDelete(void* model);
void* TfLiteInterpreterOptionsCreate(void);
void TfLiteInterpreterOptionsAddDelegate(void* options, void* delegate);
void TfLiteInterpreterOptionsSetNumThreads(void* options, int threads);
void TfLiteInterpreterOptionsDelete(void* options);
void* TfLiteXNNPackDelegateCreate(const void* settings);
void TfLiteXNNPackDelegateDelete(void* delegate);
void* TfLiteInterpreterCreate(const void* model, const void* options);
int TfLiteInterpreterAllocateTensors(void* interpreter);
int TfLiteInterpreterInvoke(void* interpreter);
void* TfLiteInterpreterGetInputTensor(const void* interpreter, int position);
void* TfLiteInterpreterGetOutputTensor(const void* interpreter, int position);
void TfLiteInterpreterDelete(void* interpreter);
float* TfLiteTensorData(const void* tensor);
size_t TfLiteTensorByteSize(const void* tensor);
void* tflite_plugin_create_delegate(void);

static int run(const void* model, const void* options) {
  void* interpreter = TfLiteInterpreterCreate(model, options);
  if (!interpreter || TfLiteInterpreterAllocateTensors(interpreter) != 0) return 1;
  void* input = TfLiteInterpreterGetInputTensor(interpreter, 0);
  for (size_t i = 0; i < TfLiteTensorByteSize(input) / sizeof(float); ++i) TfLiteTensorData(input)[i] = 1;
  if (TfLiteInterpreterInvoke(interpreter) != 0) return 1;
  printf("result %f\n", TfLiteTensorData(TfLiteInterpreterGetOutputTensor(interpreter, 0))[0]);
  TfLiteInterpreterDelete(interpreter);
  return 0;
}

int main(int argc, char** argv) {
  void* model = argc == 2 ? TfLiteModelCreateFromFile(argv[1]) : NULL;
  if (!model) return 2;
  void* xnnpack = TfLiteXNNPackDelegateCreate(NULL);
  void* options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetNumThreads(options, 2);
  TfLiteInterpreterOptionsAddDelegate(options, xnnpack);
  TfLiteInterpreterOptionsAddDelegate(options, tflite_plugin_create_delegate());
  const int failures = run(model, options) + run(model, options) + run(model, NULL);
  TfLiteInterpreterOptionsDelete(options);
  TfLiteXNNPackDelegateDelete(xnnpack);
  TfLiteModelDelete(model);
  return failures;
}
