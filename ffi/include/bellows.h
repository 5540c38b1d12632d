#ifndef BELLOWS_H
#define BELLOWS_H

/* Written by cbindgen from ffi/src/c/mod.rs. */

#include <stddef.h>
#include <stdint.h>
#include "arrow_abi.h"

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Starts a run of a serialised `Plan` and `Task`, which `plan.proto` defines.
 *
 * Takes over the `input_count` streams at `inputs`, which the plan's `Input` operators read, and
 * puts the result in `output`. The work is done as that is read, in `memory_limit` bytes of
 * reserved memory, past which it spills to `TMPDIR`.
 *
 * Returns 0, or else 1 with a message in `*error` that `bellows_free_error` frees.
 *
 * # Safety
 * Each pointer must be valid for its length, or null if that is zero. `output` and `error` must
 * be valid for writing.
 */
int bellows_execute(const uint8_t *plan,
                    size_t plan_length,
                    const uint8_t *task,
                    size_t task_length,
                    struct ArrowArrayStream *inputs,
                    size_t input_count,
                    size_t memory_limit,
                    struct ArrowArrayStream *output,
                    char **error);

/**
 * Frees a message.
 *
 * # Safety
 * `error` must be one that `bellows_execute` gave, and is not used again.
 */
void bellows_free_error(char *error);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* BELLOWS_H */
