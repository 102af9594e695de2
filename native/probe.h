/* A reading's symbols and their costs, as the search needs them. */
#ifndef GK_PROBE_H
#define GK_PROBE_H

#include "lockers.h"

#define GK_SHORT_LIST 31

/* Most logins end on a block's few cheapest alternatives, so those are listed while its scores are
 * at hand. A full list scores the block again, when a search first needs it. */
struct gk_probe {
    gk_layout layout;
    gk_codebook codebook;
    const gk_scorer *scorer;
    const float *values;
    uint16_t *symbols, *block_costs; /* the best symbol of each block, and what it costs */
    uint16_t *locker_costs;          /* of each one's cheapest choice */
    float longest_row;               /* of the codebook, as it is scaled */
    uint32_t lowest_cost;
    gk_alternative (*short_lists)[GK_SHORT_LIST + 1];
    uint16_t *reaches;       /* a short list has every alternative whose extra is below this */
    _Atomic uint32_t *lists; /* the place of each block's full list in `alternatives`, or 0 */
    gk_alternative *alternatives;
    _Alignas(64) _Atomic uint32_t used;
    _Atomic uint32_t next_block, next_locker;
};

/* What each choice of a locker costs with its best symbols. `costs` has room for GK_MAX_CHOICES. */
void gk_price_choices(const gk_probe *probe, uint32_t locker, int16_t *costs);

const gk_alternative *gk_list_alternatives(gk_probe *probe, uint32_t block);

/* A block's alternatives, cheapest first, as far as `slack` at least. Safe to call from several
 * threads. */
GK_INLINE const gk_alternative *gk_alternatives(gk_probe *probe, uint32_t block, int32_t slack) {
    if (slack <= probe->reaches[block]) return probe->short_lists[block];
    uint32_t place = atomic_load_explicit(&probe->lists[block], memory_order_acquire);
    return place > 1 ? probe->alternatives + place : gk_list_alternatives(probe, block);
}

#endif
