// The ties to libslipstream.so and to the `slipstream exec` that started this process. The environment variables and
// the records are described in python/slipstream/injection.
#pragma once

// Null if the library cannot be loaded or refuses the options.
void* create_slipstream(void);
void destroy_slipstream(void* delegate);

// Tells `slipstream exec` what the delegate took of this model or, if `delegate` is null, why there is none.
void record_outcome(const char* model, const void* delegate, const char* note);
