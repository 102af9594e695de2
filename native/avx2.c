#ifdef __x86_64__
#include <immintrin.h>
#include <stdint.h>

#define LANES 8
#define TARGET __attribute__((target("avx2,fma,popcnt")))
#define HASHER gk_hasher_avx2
#define SCORER gk_scorer_avx2
#define SCORE_VECTORS 2 /* there are only sixteen registers */
#define LARGER(a, b) ((ints)_mm256_max_epi32((__m256i)(a), (__m256i)(b)))

/* For each set of lanes, their numbers in order, four bits to each. */
#define LANE(set, i) (((set) >> i & 1u) * i << 4 * __builtin_popcount((set) & ((1 << i) - 1)))
#define SET(s)                                                                                     \
    (LANE(s, 1) | LANE(s, 2) | LANE(s, 3) | LANE(s, 4) | LANE(s, 5) | LANE(s, 6) | LANE(s, 7))
#define SETS_4(s) SET(s), SET(s + 1), SET(s + 2), SET(s + 3)
#define SETS_16(s) SETS_4(s), SETS_4(s + 4), SETS_4(s + 8), SETS_4(s + 12)
#define SETS_64(s) SETS_16(s), SETS_16(s + 16), SETS_16(s + 32), SETS_16(s + 48)
static const uint32_t LANES_OF[256] = {SETS_64(0), SETS_64(64), SETS_64(128), SETS_64(192)};

#define KEEP_BELOW(out, values, limit)                                                             \
    ({                                                                                             \
        int below = _mm256_movemask_ps((__m256)((values) < (limit)));                              \
        words order = EACH_LANE(LANES_OF[below]) >> (words){0, 4, 8, 12, 16, 20, 24, 28};          \
        __m256i packed = _mm256_permutevar8x32_epi32((__m256i)(values), (__m256i)order);           \
        _mm256_storeu_si256((__m256i *)(out), packed);                                             \
        (uint32_t) __builtin_popcount(below);                                                      \
    })

#include "lanes.h"
#include "scores.h"
#endif
