/* Digital lockers over HMAC-SHA256, and the search that opens them. docs/format.md defines the
 * bytes. No function aborts: misuse gives GK_INVALID. */
#ifndef GLANCEKEY_H
#define GLANCEKEY_H

#include <stddef.h>
#include <stdint.h>

#define GK_CHECKED __attribute__((warn_unused_result))

/* cffi reads the declarations from here to the end mark. */
#define GK_KEY_BYTES 32
#define GK_SECRET_BYTES 16
#define GK_LOCKER_BYTES 18
#define GK_COST_PER_BIT 16 /* costs are whole sixteenths of a bit */
#define GK_ALTERNATIVES 127 /* the most wrong symbols that the search tries for one block */
#define GK_MAX_EXTRA 256    /* and none that costs this much more than the block's best */
#define GK_MAX_CHOICES 256

#define GK_OK 0
#define GK_OPENED 1
#define GK_CANCELLED 2
#define GK_INVALID 3
#define GK_NO_MEMORY 4

/* Which blocks each locker takes its symbols from. A locker is made with one of its choices, and
 * that is as secret as its symbols: choice `c` takes the blocks that come `c` after those listed. */
typedef struct {
    const uint16_t *subsets; /* lockers x size */
    uint32_t lockers, size, blocks, alphabet, choices;
} gk_layout;

/* One try at a set of lockers. */
typedef struct {
    const uint8_t *key;        /* the HMAC key, GK_KEY_BYTES */
    const uint8_t *salt;       /* the commitment's key, GK_KEY_BYTES */
    const uint8_t *commitment; /* 32 bytes */
    const uint8_t *lockers;    /* GK_LOCKER_BYTES each: all the checks, then all the masks */
    const uint8_t *cancel;     /* the call stops soon after this byte becomes non-zero */
    uint32_t kernel, threads;
    uint64_t budget;
    uint64_t hashes;                 /* out: candidates tried, never above the budget */
    uint8_t secret[GK_SECRET_BYTES]; /* out, on GK_OPENED */
} gk_call;

/* A reading, with the cost of every symbol for each of its blocks. */
typedef struct gk_probe gk_probe;

/* The kernels that this CPU runs, fastest first; NULL past the last. */
const char *gk_kernel_name(uint32_t kernel);

/* `symbols` has one for each block, and `chosen` a choice for each locker. */
GK_CHECKED int gk_lock(const gk_layout *layout, const uint16_t *symbols, const uint8_t *chosen,
                       const uint8_t *key, const uint8_t *salt, const uint8_t *secret,
                       uint32_t kernel, uint8_t *lockers, uint8_t *commitment);

/* Try each choice of each locker once, with the symbols as they are. */
GK_CHECKED int gk_scan(const gk_layout *layout, const uint16_t *symbols, gk_call *call);

/* `values` is blocks x width, and `codebook` alphabet/2 x width: symbol 2j is row j and symbol
 * 2j+1 its negative. A symbol's likelihood is a softmax of sharpness x the dot product. The probe
 * borrows `values` and the subsets. */
GK_CHECKED int gk_probe_new(const gk_layout *layout, const float *values, const float *codebook,
                            uint32_t width, float sharpness, uint32_t kernel, uint32_t threads,
                            gk_probe **probe);
void gk_probe_free(gk_probe *probe);
const uint16_t *gk_probe_symbols(const gk_probe *probe); /* the nearest, for each block */
uint32_t gk_probe_lowest_cost(const gk_probe *probe);    /* of any candidate */
void gk_probe_costs(const gk_probe *probe, uint16_t *costs); /* blocks x alphabet */

/* Try each candidate whose symbols' costs add up to at least `low` and less than `high`. Those
 * below `low` are walked through outside the budget, so `low` is the `high` of an earlier call. */
GK_CHECKED int gk_search(gk_probe *probe, uint32_t low, uint32_t high, gk_call *call);

void gk_wipe(void *memory, size_t bytes);
/* End mark. */

#endif
