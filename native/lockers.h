/* Messages, and the workers that hash them against a set of lockers. */
#ifndef GK_LOCKERS_H
#define GK_LOCKERS_H

#include <stdatomic.h>

#include "kernel.h"

#define GK_BATCH 256
#define GK_MAX_SIZE 224 /* one-bit symbols in seven words */

/* A message's first word holds its locker's number, and above that the choice. */
#define GK_CHOICE_SHIFT 24

/* How symbols fill a message: `bits` each from the low end of a word, `per_word` to a word. */
typedef struct {
    uint32_t bits, per_word;
} gk_packing;

typedef struct gk_worker gk_worker;

/* Offers the candidates of lockers `first` to `end` - 1. */
typedef void gk_source(gk_worker *worker, uint32_t first, uint32_t end);

typedef struct {
    const gk_layout *layout;
    gk_packing packing;
    gk_source *source;
    void *context;
    gk_call *call;
    const gk_hasher *hasher;
    gk_hmac hmac, commit;
    _Alignas(64) _Atomic uint64_t claimed; /* hashes taken from the budget */
    _Atomic uint32_t next_locker;
    _Atomic int status;
} gk_job;

struct gk_worker {
    gk_words batch[GK_BATCH];
    gk_job *job;
    uint32_t count;
    int stopped;
};

GK_INLINE uint32_t gk_smaller(uint64_t a, uint32_t b) { return a < b ? (uint32_t)a : b; }

GK_CHECKED int gk_layout_is_valid(const gk_layout *layout);
gk_packing gk_packing_for(const gk_layout *layout);
/* Tries the worker's batch and empties it; sets `stopped` once the job is over. */
void gk_flush(gk_worker *worker);
/* Runs `task` on up to `count` threads, this one among them. Each takes work until there is none,
 * so a thread that cannot start is no loss. */
void gk_together(uint32_t count, void *(*task)(void *), void *argument);
GK_CHECKED int gk_run(const gk_layout *layout, gk_source *source, void *context,
                      gk_call *call);
/* Clears what the functions just called left on the stack. */
void gk_wipe_stack(void);

#endif
