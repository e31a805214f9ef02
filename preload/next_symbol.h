#pragma once

// The definition of `name` that the code at `caller` would have reached without this library, or null.
void* next_symbol(const char* name, const void* caller);
