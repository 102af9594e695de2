#ifdef __aarch64__
#define LANES 4
#define TARGET
#define HASHER gk_hasher_neon
#define SCORER gk_scorer_neon
#include "lanes.h"
#include "scores.h"
#endif
