// Lets code that creates Arm NN's classic or opaque delegate compile unchanged, and get Slipstream's.
// See docs/migrating-from-arm-nn.md.
#pragma once

#include <string>

#include "DelegateOptions.hpp"

namespace armnnDelegate {

inline DelegateOptions TfLiteArmnnDelegateOptionsDefault() { return {}; }

inline TfLiteDelegate* TfLiteArmnnDelegateCreate(DelegateOptions options) {
  slipstream::Delegate delegate(options.Slipstream());
  if (!delegate) throw armnn::InvalidArgumentException(delegate.error());
  return delegate.release();
}

inline void TfLiteArmnnDelegateDelete(TfLiteDelegate* delegate) { slipstream_delegate_delete(delegate); }

struct Delegate {
  static std::string GetVersion() { return slipstream::version(); }
};

}  // namespace armnnDelegate

namespace armnnOpaqueDelegate {

using armnnDelegate::TfLiteArmnnDelegateOptionsDefault;

inline SlipstreamOpaqueDelegate* TfLiteArmnnOpaqueDelegateCreate(armnnDelegate::DelegateOptions options) {
  slipstream::OpaqueDelegate delegate(options.Slipstream());
  if (!delegate) throw armnn::InvalidArgumentException(delegate.error());
  return delegate.release();
}

// From the root table of a TFLiteSettings, or null.
inline SlipstreamOpaqueDelegate* TfLiteArmnnOpaqueDelegateCreate(const void* settings) {
  SlipstreamOpaqueDelegate* delegate = slipstream_opaque_delegate_create_from_settings(settings);
  if (delegate == nullptr) throw armnn::InvalidArgumentException(slipstream_last_error());
  return delegate;
}

inline void TfLiteArmnnOpaqueDelegateDelete(SlipstreamOpaqueDelegate* delegate) {
  slipstream_opaque_delegate_delete(delegate);
}

inline int TfLiteArmnnOpaqueDelegateErrno(SlipstreamOpaqueDelegate* delegate) {
  return slipstream_opaque_delegate_errno(delegate);
}

inline const SlipstreamPlugin* GetArmnnDelegatePluginApi() { return slipstream_opaque_delegate_plugin(); }

struct ArmnnOpaqueDelegate {
  static std::string GetVersion() { return slipstream::version(); }
};

}  // namespace armnnOpaqueDelegate
