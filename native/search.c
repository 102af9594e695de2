/* The guided search: every candidate in a band of cost, locker by locker.
 *
 * A candidate is a locker's best symbols with some of them swapped for alternatives. The walk
 * swaps at later positions only, so it meets each candidate once, and each step is a candidate. */
#include <string.h>

#include "probe.h"

#define MAX_SLACK (GK_NEVER - 1)

typedef uint32_t quad __attribute__((vector_size(16)));

typedef struct {
    gk_probe *probe;
    uint32_t low, high;
} band;

typedef struct {
    quad low_mask, high_mask; /* all ones in the message word that holds this symbol */
    const gk_alternative *alternatives;
    uint32_t shift;
    int32_t cheapest;
} position;

typedef struct {
    gk_worker *worker;
    int32_t band_width;
    position positions[GK_MAX_SIZE + 1]; /* by their cheapest alternative, then an end mark */
} walker;

/* `slack` is how far a candidate's cost is below the top of the band. One that an earlier band
 * has tried is written too, but not counted: that is cheaper than a branch. */
GK_INLINE uint32_t offer(walker *w, uint32_t count, quad low, quad high, int32_t slack) {
    uint32_t *message = w->worker->batch[count].word;
    memcpy(message, &low, sizeof low);
    memcpy(message + 4, &high, sizeof high);
    count += slack <= w->band_width;
    if (__builtin_expect(count == GK_BATCH, 0)) {
        w->worker->count = count;
        gk_flush(w->worker);
        count = 0;
    }
    return count;
}

static uint32_t walk(walker *w, uint32_t count, const position *at, quad low, quad high,
                     int32_t slack) {
    for (; at->cheapest < slack && !w->worker->stopped; at++) {
        const gk_alternative *other = at->alternatives;
        const int32_t deeper = at[1].cheapest;
        do {
            const quad flip = (quad){0} + ((uint32_t)other->flip << at->shift);
            const quad new_low = low ^ (flip & at->low_mask), new_high = high ^ (flip & at->high_mask);
            const int32_t left = slack - other->extra;
            count = offer(w, count, new_low, new_high, left);
            if (left > deeper) count = walk(w, count, at + 1, new_low, new_high, left);
        } while ((++other)->extra < slack);
    }
    return count;
}

static void search_locker(walker *w, gk_probe *probe, uint32_t locker, uint32_t choice,
                          int32_t slack) {
    const gk_layout *layout = &probe->layout;
    const gk_packing packing = w->worker->job->packing;
    const uint16_t *blocks = layout->subsets + (size_t)locker * layout->size;
    quad low = {locker | choice << GK_CHOICE_SHIFT}, high = {0};
    uint32_t count = 0;
    for (uint32_t i = 0, word = 1, shift = 0; i < layout->size; i++, shift += packing.bits) {
        if (shift + packing.bits > 32) word++, shift = 0;
        const gk_alternative *alternatives = gk_alternatives(probe, blocks[i] + choice, slack);
        const position next = {(quad)((quad){0, 1, 2, 3} == word), (quad)((quad){4, 5, 6, 7} == word),
                               alternatives, shift, alternatives->extra};
        const uint32_t symbol = (uint32_t)probe->symbols[blocks[i] + choice] << shift;
        low |= next.low_mask & symbol;
        high |= next.high_mask & symbol;
        if (next.cheapest >= slack) continue;
        uint32_t place = count++;
        for (; place && w->positions[place - 1].cheapest > next.cheapest; place--)
            w->positions[place] = w->positions[place - 1];
        w->positions[place] = next;
    }
    w->positions[count].cheapest = GK_NEVER;
    uint32_t offered = offer(w, w->worker->count, low, high, slack);
    w->worker->count = walk(w, offered, w->positions, low, high, slack);
}

static void candidates_in_band(gk_worker *worker, uint32_t first, uint32_t end) {
    const band *costs = worker->job->context;
    gk_probe *probe = costs->probe;
    const uint32_t choices = probe->layout.choices;
    const int32_t high = (int32_t)costs->high;
    walker w;
    w.worker = worker;
    w.band_width = (int32_t)(costs->high - costs->low);
    for (uint32_t locker = first; locker < end && !worker->stopped; locker++) {
        int16_t each[GK_MAX_CHOICES];
        if ((each[0] = (int16_t)probe->locker_costs[locker]) >= high) continue;
        if (choices > 1) gk_price_choices(probe, locker, each);
        for (uint32_t choice = 0; choice < choices; choice++)
            if (each[choice] < high) search_locker(&w, probe, locker, choice, high - each[choice]);
    }
}

int gk_search(gk_probe *probe, uint32_t low, uint32_t high, gk_call *call) {
    if (low > high || high > MAX_SLACK) return GK_INVALID;
    band costs = {probe, low, high};
    return gk_run(&probe->layout, candidates_in_band, &costs, call);
}
