// Creates delegates in each way that Arm NN's users do, runs a model with each, and prints its report.
#include <DelegateOptions.hpp>
#include <armnn_delegate.hpp>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

#include "../../examples/classify/litert_c_api.h"

// As LiteRT's header has it.
struct TfLiteDelegatePlugin {
  TfLiteDelegate* (*create)(const void* settings);
  void (*destroy)(TfLiteDelegate*);
  int (*get_delegate_errno)(TfLiteDelegate*);
};

namespace {

void check(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "%s failed\n", what);
  std::exit(1);
}

void run(const TfLiteModel* model, TfLiteDelegate* delegate) {
  TfLiteInterpreterOptions* options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsAddDelegate(options, delegate);
  TfLiteInterpreter* interpreter = TfLiteInterpreterCreate(model, options);
  check(interpreter != nullptr && TfLiteInterpreterAllocateTensors(interpreter) == kTfLiteOk, "loading");
  *static_cast<float*>(TfLiteTensorData(TfLiteInterpreterGetInputTensor(interpreter, 0))) = 3;
  check(TfLiteInterpreterInvoke(interpreter) == kTfLiteOk, "running");
  check(*static_cast<float*>(TfLiteTensorData(TfLiteInterpreterGetOutputTensor(interpreter, 0))) == -3, "negating");
  char report[4096];
  slipstream_delegate_report(delegate, report, sizeof report);
  std::puts(report);
  TfLiteInterpreterDelete(interpreter);
  TfLiteInterpreterOptionsDelete(options);
}

void run_classic(const TfLiteModel* model, const armnnDelegate::DelegateOptions& options) {
  const std::unique_ptr<TfLiteDelegate, decltype(&armnnDelegate::TfLiteArmnnDelegateDelete)> delegate(
      armnnDelegate::TfLiteArmnnDelegateCreate(options), armnnDelegate::TfLiteArmnnDelegateDelete);
  run(model, delegate.get());
}

void run_opaque(const TfLiteModel* model, TfLiteDelegate* delegate) {
  run(model, delegate);
  check(armnnOpaqueDelegate::TfLiteArmnnOpaqueDelegateErrno(delegate) == 0, "errno");
  armnnOpaqueDelegate::TfLiteArmnnOpaqueDelegateDelete(delegate);
}

void use_arm_nn(const TfLiteModel* model) {
  run_classic(model, armnnDelegate::TfLiteArmnnDelegateOptionsDefault());
  run_classic(model, armnnDelegate::DelegateOptions(armnn::Compute::CpuRef));

  const std::vector<armnn::BackendId> backends = {"EthosNAcc", armnn::Compute::CpuRef, armnn::Compute::CpuAcc};
  armnn::OptimizerOptionsOpaque optimizer;
  optimizer.SetReduceFp32ToFp16(false);
  optimizer.AddModelOption(armnn::BackendOptions("CpuAcc", {{"FastMathEnabled", true}, {"NumberOfThreads", 5U}}));
  armnnDelegate::DelegateOptions tuned(backends, optimizer, armnn::LogSeverity::Error);
  tuned.DisableTfLiteRuntimeFallback(true);
  check(tuned.GetBackends() == backends, "GetBackends");
  run_classic(model, tuned);

  const char *keys[] = {"backends", "number-of-threads"}, *values[] = {"CpuRef", "6"};
  run_classic(model, armnnDelegate::DelegateOptions(keys, values, 2, nullptr));

  run_opaque(model, armnnOpaqueDelegate::TfLiteArmnnOpaqueDelegateCreate(tuned));
  run_opaque(model, armnnOpaqueDelegate::TfLiteArmnnOpaqueDelegateCreate(nullptr));
  const TfLiteDelegatePlugin* plugin = armnnOpaqueDelegate::GetArmnnDelegatePluginApi();
  TfLiteDelegate* delegate = plugin->create(nullptr);
  run(model, delegate);
  plugin->destroy(delegate);

  check(armnnDelegate::Delegate::GetVersion() == SLIPSTREAM_VERSION, "GetVersion");
  check(armnnOpaqueDelegate::ArmnnOpaqueDelegate::GetVersion() == SLIPSTREAM_VERSION, "the opaque GetVersion");
  try {
    armnnDelegate::TfLiteArmnnDelegateCreate(armnnDelegate::DelegateOptions(std::vector<armnn::BackendId>{"Abacus"}));
    check(false, "refusing an unknown back end");
  } catch (const armnn::InvalidArgumentException& error) {
    check(std::string(error.what()).find("No known backend specified.") == 0, "naming the cause");
  }
}

void use_slipstream(const TfLiteModel* model) {
  std::string log;
  slipstream::Options options;
  options.backends = {"CpuRef"};
  options.number_of_threads = 7;
  options.logging_severity = slipstream::Severity::info;
  options.log_callback = [&](slipstream::Severity, const char* message) { log += message; };
  const slipstream::OpaqueDelegate delegate(options);
  run(model, delegate.get());
  check(log.find("Took 1 of the 1 nodes") != std::string::npos, "logging");
  check(delegate.report().back() == '}', "reporting");

  options.isa = "z80";
  const slipstream::Delegate failed(options);
  check(!failed && failed.error().find("'isa' cannot be 'z80'") != std::string::npos, "explaining a failure");
}

}  // namespace

int main(int count, char** arguments) try {
  check(count == 2, "finding the model's path");
  TfLiteModel* model = TfLiteModelCreateFromFile(arguments[1]);
  use_arm_nn(model);
  use_slipstream(model);
  TfLiteModelDelete(model);
} catch (const std::exception& error) {
  check(false, error.what());
}
