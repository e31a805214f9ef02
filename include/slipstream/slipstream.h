// Slipstream's C API. It can be included before or after LiteRT's headers, or without them. See docs/c-api.md.
#ifndef SLIPSTREAM_SLIPSTREAM_H_
#define SLIPSTREAM_SLIPSTREAM_H_

#include <stdbool.h>
#include <stddef.h>

#include "slipstream/version.h"

#define SLIPSTREAM_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

// The types that LiteRT calls TfLiteOpaqueDelegate and TfLiteOpaqueDelegatePlugin, under each of its configurations.
struct TfLiteDelegate;
#if (defined(TFLITE_WITH_STABLE_ABI) && TFLITE_WITH_STABLE_ABI) || \
    (defined(TFLITE_USE_OPAQUE_DELEGATE) && TFLITE_USE_OPAQUE_DELEGATE)
typedef struct TfLiteOpaqueDelegateStruct SlipstreamOpaqueDelegate;
#else
typedef struct TfLiteDelegate SlipstreamOpaqueDelegate;
#endif
#if defined(TFLITE_USE_OPAQUE_DELEGATE) && TFLITE_USE_OPAQUE_DELEGATE
typedef struct TfLiteOpaqueDelegatePlugin SlipstreamPlugin;
#else
typedef struct TfLiteDelegatePlugin SlipstreamPlugin;
#endif

// A function that fails gives null, false or 0. This then says why, until the next failure on the same thread.
SLIPSTREAM_API const char* slipstream_last_error(void);

// Of the library, which may differ from the header's SLIPSTREAM_VERSION.
SLIPSTREAM_API const char* slipstream_version(void);

typedef struct SlipstreamOptions SlipstreamOptions;

// The defaults, as SLIPSTREAM_OPTIONS in the environment changes them.
SLIPSTREAM_API SlipstreamOptions* slipstream_options_create(void);
SLIPSTREAM_API void slipstream_options_delete(SlipstreamOptions* options);

// Any key of docs/options.md.
SLIPSTREAM_API bool slipstream_options_set(SlipstreamOptions* options, const char* key, const char* value);

typedef enum SlipstreamSeverity {
  kSlipstreamTrace,
  kSlipstreamDebug,
  kSlipstreamInfo,
  kSlipstreamWarning,
  kSlipstreamError,
  kSlipstreamFatal,
} SlipstreamSeverity;

typedef void (*SlipstreamLogCallback)(void* user_data, SlipstreamSeverity severity, const char* message);

// Sends messages to `callback` instead of standard error: those from `logging-severity` up, or else warnings and
// errors. It is called on the thread that called LiteRT. `release`, if not null, is called once, when neither the
// options nor a delegate or an interpreter made from them needs `user_data` any more.
SLIPSTREAM_API bool slipstream_options_set_log_callback(SlipstreamOptions* options, SlipstreamLogCallback callback,
                                                        void* user_data, void (*release)(void* user_data));

// The options are copied, and may be null. One delegate can serve many interpreters; delete it after them.
SLIPSTREAM_API struct TfLiteDelegate* slipstream_delegate_create(const SlipstreamOptions* options);
SLIPSTREAM_API void slipstream_delegate_delete(struct TfLiteDelegate* delegate);

// The same through LiteRT's opaque interface. Where the process exports no TfLiteOpaque* functions, these give the
// classic delegate; the report's "interface" says which. `settings` is the root table of a TFLiteSettings, or null.
SLIPSTREAM_API SlipstreamOpaqueDelegate* slipstream_opaque_delegate_create(const SlipstreamOptions* options);
SLIPSTREAM_API SlipstreamOpaqueDelegate* slipstream_opaque_delegate_create_from_settings(const void* settings);
SLIPSTREAM_API void slipstream_opaque_delegate_delete(SlipstreamOpaqueDelegate* delegate);
// Always 0: errors go to the interpreter's error reporter, as text.
SLIPSTREAM_API int slipstream_opaque_delegate_errno(SlipstreamOpaqueDelegate* delegate);
SLIPSTREAM_API const SlipstreamPlugin* slipstream_opaque_delegate_plugin(void);

// Like snprintf, the rest write as much as fits, end it with a zero and give the length of the whole.

// What ran where and why, as JSON (docs/runtime.md), for the delegate's most recent interpreter that is still alive.
// It takes an opaque delegate too.
SLIPSTREAM_API size_t slipstream_delegate_report(const struct TfLiteDelegate* delegate, char* buffer, size_t size);

// Every option, as Markdown tables.
SLIPSTREAM_API size_t slipstream_options_help(char* buffer, size_t size);

// Measures the arithmetic rate and the memory bandwidth of one core, as JSON. `isa` is as the option, or null.
SLIPSTREAM_API size_t slipstream_machine_peaks(const char* isa, char* buffer, size_t size);

#ifdef __cplusplus
}
#endif

#endif
