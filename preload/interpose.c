// Stands in front of a few functions of LiteRT's C API, to add Slipstream to each interpreter. Delegates apply in the
// order in which they were added, so an explicit XNNPACK is held back until Slipstream has been added too.
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "next_symbol.h"
#include "slipstream_link.h"

#define EXPORT __attribute__((visibility("default")))
#define CALLER __builtin_return_address(0)
#define REAL(function, caller) ((__typeof__(&(function)))next_symbol(#function, caller))

// What is known about one of the application's objects.
typedef enum {
  kIsXnnpack,     // of a delegate
  kHeldBack,      // of options: an XNNPACK delegate
  kPath,          // of a model
  kOwnsDelegate,  // of an interpreter
} Kind;

typedef struct Fact {
  Kind kind;
  const void* subject;
  void* value;
  struct Fact* next;
} Fact;

static Fact* facts;
static pthread_mutex_t facts_mutex = PTHREAD_MUTEX_INITIALIZER;

static bool remember(Kind kind, const void* subject, void* value) {
  Fact* fact = subject ? malloc(sizeof(Fact)) : NULL;
  if (!fact) return false;
  pthread_mutex_lock(&facts_mutex);
  *fact = (Fact){kind, subject, value, facts};
  facts = fact;
  pthread_mutex_unlock(&facts_mutex);
  return true;
}

static void* look_up(Kind kind, const void* subject, bool remove) {
  void* value = NULL;
  pthread_mutex_lock(&facts_mutex);
  for (Fact** link = &facts; *link; link = &(*link)->next) {
    Fact* fact = *link;
    if (fact->kind != kind || fact->subject != subject) continue;
    value = fact->value;
    if (remove) {
      *link = fact->next;
      free(fact);
    }
    break;
  }
  pthread_mutex_unlock(&facts_mutex);
  return value;
}

static void* recall(Kind kind, const void* subject) { return look_up(kind, subject, false); }
static void* forget(Kind kind, const void* subject) { return look_up(kind, subject, true); }

void* TfLiteInterpreterOptionsCreate(void);

EXPORT void* TfLiteXNNPackDelegateCreate(const void* settings) {
  __auto_type create = REAL(TfLiteXNNPackDelegateCreate, CALLER);
  void* delegate = create ? create(settings) : NULL;  // An application may find this one while probing for XNNPACK.
  remember(kIsXnnpack, delegate, delegate);
  return delegate;
}

EXPORT void TfLiteXNNPackDelegateDelete(void* delegate) {
  __auto_type destroy = REAL(TfLiteXNNPackDelegateDelete, CALLER);
  forget(kIsXnnpack, delegate);
  if (destroy) destroy(delegate);
}

EXPORT void* TfLiteModelCreateFromFile(const char* path) {
  void* model = REAL(TfLiteModelCreateFromFile, CALLER)(path);
  char* copy = model ? strdup(path) : NULL;
  if (!remember(kPath, model, copy)) free(copy);
  return model;
}

EXPORT void TfLiteModelDelete(void* model) {
  free(forget(kPath, model));
  REAL(TfLiteModelDelete, CALLER)(model);
}

EXPORT void* TfLiteInterpreterOptionsCopy(const void* options) {
  void* copy = REAL(TfLiteInterpreterOptionsCopy, CALLER)(options);
  void* xnnpack = recall(kHeldBack, options);
  if (xnnpack) remember(kHeldBack, copy, xnnpack);
  return copy;
}

EXPORT void TfLiteInterpreterOptionsAddDelegate(void* options, void* delegate) {
  if (recall(kIsXnnpack, delegate) && REAL(TfLiteInterpreterOptionsCopy, CALLER)) {
    // The first XNNPACK takes all that a second could.
    if (recall(kHeldBack, options) || remember(kHeldBack, options, delegate)) return;
  }
  REAL(TfLiteInterpreterOptionsAddDelegate, CALLER)(options, delegate);
}

EXPORT void TfLiteInterpreterOptionsDelete(void* options) {
  forget(kHeldBack, options);
  REAL(TfLiteInterpreterOptionsDelete, CALLER)(options);
}

typedef void* (*Create)(const void* model, const void* options);

// Works on a copy, since the application may use its options again.
static void* create_with(void* slipstream, Create create, const void* model, const void* options, const void* caller) {
  void* extended =
      options ? REAL(TfLiteInterpreterOptionsCopy, caller)(options) : REAL(TfLiteInterpreterOptionsCreate, caller)();
  __auto_type add = REAL(TfLiteInterpreterOptionsAddDelegate, caller);
  void* xnnpack = recall(kHeldBack, options);
  if (slipstream) add(extended, slipstream);
  if (xnnpack) add(extended, xnnpack);
  void* interpreter = create(model, extended);
  REAL(TfLiteInterpreterOptionsDelete, caller)(extended);
  return interpreter;
}

static void* create_interpreter(Create create, const void* model, const void* options, const void* caller) {
  const char* path = recall(kPath, model);
  if (!path) path = "";
  if (!REAL(TfLiteInterpreterOptionsCopy, caller)) {
    record_outcome(path, NULL, "not accelerated: this C library is older than TensorFlow Lite 2.14");
    return create(model, options);
  }
  void* slipstream = create_slipstream();
  void* interpreter = slipstream ? create_with(slipstream, create, model, options, caller) : NULL;
  if (interpreter) {
    remember(kOwnsDelegate, interpreter, slipstream);
    record_outcome(path, slipstream, "accelerated");
    return interpreter;
  }
  destroy_slipstream(slipstream);
  interpreter = create_with(NULL, create, model, options, caller);
  if (interpreter) record_outcome(path, NULL, "not accelerated: the delegate could not be loaded or applied");
  return interpreter;
}

EXPORT void* TfLiteInterpreterCreate(const void* model, const void* options) {
  return create_interpreter(REAL(TfLiteInterpreterCreate, CALLER), model, options, CALLER);
}

EXPORT void* TfLiteInterpreterCreateWithSelectedOps(const void* model, const void* options) {
  return create_interpreter(REAL(TfLiteInterpreterCreateWithSelectedOps, CALLER), model, options, CALLER);
}

EXPORT void TfLiteInterpreterDelete(void* interpreter) {
  void* slipstream = forget(kOwnsDelegate, interpreter);
  REAL(TfLiteInterpreterDelete, CALLER)(interpreter);
  destroy_slipstream(slipstream);
}
