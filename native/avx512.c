#ifdef __x86_64__
#define LANES 16
#ifdef GK_SIMULATE_AVX512 /* the same 16 lanes from narrower instructions, to test on any CPU */
#define TARGET
#else
#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,popcnt")))
#define LARGER(a, b) ((ints)_mm512_max_epi32((__m512i)(a), (__m512i)(b)))
#define KEEP_BELOW(out, values, limit)                                                             \
    ({                                                                                             \
        __mmask16 below = _mm512_cmplt_epi32_mask((__m512i)(values), _mm512_set1_epi32(limit));    \
        _mm512_storeu_si512(out, _mm512_maskz_compress_epi32(below, (__m512i)(values)));           \
        (uint32_t) __builtin_popcount(below);                                                      \
    })
#endif
/* One chain leaves Zen 5's four pipes waiting on each round's result. Two fill them, but only from
 * a short loop: fully unrolled, they are slower than one. */
#define CHAINS 2
#define UNROLL_ROUNDS GK_UNROLL_BY(2)
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31
#define HASHER gk_hasher_avx512
#define SCORER gk_scorer_avx512
#include "lanes.h"
#include "scores.h"
#endif
