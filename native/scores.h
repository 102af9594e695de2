/* Scoring blocks against a codebook, written once for any vector width. Each lane has its own
 * row. The including file defines LANES, TARGET and SCORER, and may replace the defaults below. */
#include <string.h>

#include "kernel.h"

typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef float floats __attribute__((vector_size(4 * LANES)));

#ifndef SCORE_VECTORS
#define SCORE_VECTORS 4 /* of rows, for which a group's sums stay in registers */
#endif

#ifndef LARGER
#define LARGER(a, b) ((b) ^ (((a) ^ (b)) & ((a) > (b))))
#endif

/* Writes the lanes of `values` that are below `limit` to `out`, and counts them. It may write as
 * many as LANES. */
#ifndef KEEP_BELOW
#define KEEP_BELOW(out, values, limit)                                                             \
    ({                                                                                             \
        const ints below = (values) < (limit);                                                     \
        uint32_t written = 0;                                                                      \
        EACH(lane, LANES) (out)[written] = (values)[lane], written -= (uint32_t)below[lane];       \
        written;                                                                                   \
    })
#endif

#define LOAD(to, from) memcpy(&(to), from, sizeof(to))
#define MAGNITUDE(x) ((ints)(x) & INT32_MAX) /* without their signs, floats sort as their bits do */

/* 2^(x - top) for x <= top, within 6%: the integer part lands in the exponent and the rest in the
 * mantissa. */
#define POWER_OF_TWO(x, top)                                                                       \
    ({                                                                                             \
        ints bits = __builtin_convertvector((x) * 0x1p23f + (127 - (top)) * 0x1p23f, ints);        \
        (floats) LARGER(bits, (ints){0});                                                          \
    })

TARGET GK_INLINE int32_t largest_lane(const ints *values) {
    int32_t lanes[LANES], largest = 0;
    LOAD(lanes, values);
    GK_UNROLL_BY(1) /* or it would not be vectorised */
    for (int i = 0; i < LANES; i++) largest = lanes[i] > largest ? lanes[i] : largest;
    return largest;
}

/* Each load from the codebook serves `count` blocks. */
TARGET GK_INLINE void score_together(const gk_codebook *codebook, const float *blocks, int count,
                                     gk_scores *out) {
    const size_t half = codebook->half, width = codebook->width;
    const float *columns = codebook->columns;
    ints best[GK_GROUP] = {0};
    for (size_t first = 0; first < half; first += SCORE_VECTORS * LANES) {
        const float *tile = columns + gk_column_place(width, first, 0);
        floats sums[GK_GROUP][SCORE_VECTORS], column;
        EACH(b, count) EACH(v, SCORE_VECTORS) sums[b][v] = (floats){0};
        for (size_t k = 0; k < width; k++) EACH(v, SCORE_VECTORS) {
            LOAD(column, tile + k * GK_TILE + v * LANES);
            EACH(b, count) sums[b][v] += column * blocks[b * width + k];
        }
        EACH(b, count) EACH(v, SCORE_VECTORS) {
            const floats sum = sums[b][v];
            memcpy(out[b].row + first + v * LANES, &sum, sizeof sum);
            best[b] = LARGER(MAGNITUDE(sum), best[b]);
        }
    }
    EACH(b, count) {
        const int32_t bits = largest_lane(&best[b]);
        LOAD(out[b].best, &bits);
    }
}

TARGET static void score(const gk_codebook *codebook, const float *blocks, uint32_t count,
                         gk_scores *out) {
    if (count == GK_GROUP)
        score_together(codebook, blocks, GK_GROUP, out);
    else
        for (size_t b = 0; b < count; b++)
            score_together(codebook, blocks + b * codebook->width, 1, out + b);
}

TARGET static uint32_t nearest(const gk_codebook *codebook, const gk_scores *scores, float *total) {
    const uint32_t half = codebook->half;
    const float top = scores->best;
    floats sum = {0}, row;
    ints numbers, best_row = {0};
    uint32_t first = 0;
    EACH(lane, LANES) numbers[lane] = lane;
    for (; first < half; first += LANES, numbers += LANES) {
        LOAD(row, scores->row + first);
        sum += POWER_OF_TWO(row, top) + POWER_OF_TWO(-row, top);
        best_row = LARGER(numbers & ((floats)MAGNITUDE(row) == top), best_row);
    }
    /* Without what each of the zero rows past `half` added, twice. */
    float all = -2 * POWER_OF_TWO((floats){0}, top)[0] * (float)(first - half);
    EACH(lane, LANES) all += sum[lane];
    *total = all;
    const int32_t best = top > 0 ? largest_lane(&best_row) : 0; /* or a zero row might win */
    return (uint32_t)(2 * best + (scores->row[best] < 0));
}

/* A symbol as one number that sorts by cost: its `extra`, and below that its `flip`. */
#define ENTRY(extra, flip) ((extra) << 16 | (flip))

/* The entries below `reach` among each row's likelier symbol, or among its `opposite`. */
TARGET GK_INLINE uint32_t sift(const gk_codebook *codebook, const gk_scores *scores, int32_t best,
                               int opposite, int32_t reach, int32_t *entries) {
    const uint32_t half = codebook->half;
    const float top = scores->best;
    uint32_t count = 0;
    ints evens;
    EACH(lane, LANES) evens[lane] = 2 * lane;
    for (uint32_t first = 0; first < half; first += LANES, evens += 2 * LANES) {
        floats row;
        LOAD(row, scores->row + first);
        const floats size = (floats)MAGNITUDE(row);
        const ints extras = __builtin_convertvector(GK_EXTRA(top, opposite ? -size : size), ints);
        const ints found = ENTRY(extras, (evens - (row < 0)) ^ best ^ opposite);
        count += KEEP_BELOW(entries + count, found, ENTRY(reach, 0));
    }
    while (count && (uint16_t)(entries[count - 1] ^ best) >= 2 * half) count--; /* the zero rows */
    return count;
}

/* Fills the last vector with entries that sort after all the others. */
TARGET GK_INLINE void fill_up(int32_t *entries, uint32_t count) {
    const ints last = (ints){0} + INT32_MAX;
    memcpy(entries + count, &last, sizeof last);
}

/* The highest reach, below this one, that leaves at most `room` entries. */
TARGET GK_INLINE int32_t reach_for(const int32_t *entries, uint32_t count, int32_t reach,
                                   uint32_t room) {
    const size_t filled = (count + LANES - 1) & -LANES;
    int32_t fits = 0;
    for (int32_t trial; (trial = (fits + reach) / 2) > fits;) {
        uint32_t below = 0;
        for (size_t i = 0; i < filled; i++) below += entries[i] < ENTRY(trial, 0);
        fits = below <= room ? trial : fits;
        reach = below <= room ? reach : trial;
    }
    return fits;
}

TARGET static uint32_t alternatives(const gk_codebook *codebook, const gk_scores *scores,
                                    uint32_t best, uint32_t room, uint32_t *reach,
                                    gk_alternative *list) {
    int32_t entries[GK_MAX_HALF + LANES], sorted[GK_ALTERNATIVES + 1 + LANES];
    int32_t ceiling = (int32_t)*reach;
    ints some;
    room++; /* for the best symbol, which sorts first */
    uint32_t count = sift(codebook, scores, (int32_t)best, 0, ceiling, entries);
    /* The opposites cost more than all of those, so they matter only if all were near and fit. */
    if (count <= room && GK_EXTRA(scores->best, 0) < (float)ceiling)
        count += sift(codebook, scores, (int32_t)best, 1, ceiling, entries + count);
    fill_up(entries, count);
    if (count > room) {
        ceiling = reach_for(entries, count, ceiling, room);
        uint32_t kept = 0;
        for (uint32_t first = 0; first < count; first += LANES) {
            LOAD(some, entries + first);
            kept += KEEP_BELOW(entries + kept, some, ENTRY(ceiling, 0));
        }
        fill_up(entries, count = kept);
    }
    /* An entry's place is the number of smaller ones. That has no branch to guess wrongly. */
    for (uint32_t first = 0; first < count; first += LANES) {
        ints places = {0};
        LOAD(some, entries + first);
        for (uint32_t i = 0; i < count; i++) places -= some > entries[i];
        EACH(lane, LANES) sorted[places[lane]] = entries[first + lane];
    }
    count -= count > 0;
    for (uint32_t i = 0; i < count; i++)
        list[i] = (gk_alternative){(uint16_t)sorted[i + 1], (uint16_t)(sorted[i + 1] >> 16)};
    list[count] = (gk_alternative){0, GK_NEVER};
    *reach = (uint32_t)ceiling;
    return count;
}

const gk_scorer SCORER = {score, nearest, alternatives};
