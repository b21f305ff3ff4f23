/* Written by mslite $VERSION. Compile src/$name.c with your firmware. */
#ifndef ${NAME}_H
#define ${NAME}_H

#include <stdint.h>

/* The least that msl_set_arena needs for one interpreter, and for the self-check before it. */
#define ${NAME}_ARENA_BYTES $arena_bytes
#define ${NAME}_CHECK_ARENA_BYTES $check_bytes
#define ${NAME}_INPUTS $inputs
#define ${NAME}_OUTPUTS $outputs
/* The inputs that the arena was sized for. They lie outside it. */
#define ${NAME}_INPUT_SHAPES {$shapes}
#define ${NAME}_INPUT_BYTES $input_bytes

#ifdef __cplusplus
extern "C" const uint8_t $name[$size];
#else
extern const uint8_t $name[$size];
#endif
#endif
