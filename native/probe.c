#include "probe.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define MAX_WIDTH 64
#define MAX_SCORE 120.0f /* in bits: keeps 2^-2x, and every cost, within its type */
#define BEING_LISTED 1
#define FIRST_PLACE 2
#define SHORT_REACH (4 * GK_COST_PER_BIT) /* as far as the first band of a search goes */
#define PRICED 32 /* choices at a time; `block_costs` has so many to spare */
#define LOCKERS_A_TURN 1024
#define BLOCKS_A_TURN (16 * GK_GROUP)
#define PRODUCTS_A_THREAD (1u << 23) /* fewer do not pay for starting one */

/* Both inputs are checked here, so that no later step meets a NaN or an overflow. */
static int load_codebook(gk_probe *probe, float *columns, const float *codebook, float sharpness) {
    const gk_codebook *book = &probe->codebook;
    float longest_row = 0, longest_block = 0;
    for (uint32_t row = 0; row < book->half; row++) {
        float length = 0;
        for (uint32_t k = 0; k < book->width; k++) {
            float value = codebook[row * book->width + k] * sharpness * 1.442695f; /* log2(e) */
            columns[gk_column_place(book->width, row, k)] = value;
            length += value * value;
        }
        if (!isfinite(length)) return 0;
        if (length > longest_row) longest_row = length;
    }
    for (size_t block = 0; block < probe->layout.blocks; block++) {
        const float *values = probe->values + block * book->width;
        float length = 0;
        for (uint32_t k = 0; k < book->width; k++) length += values[k] * values[k];
        if (!isfinite(length)) return 0;
        if (length > longest_block) longest_block = length;
    }
    /* Only a freak reading gets here; flattening its likelihoods keeps their order. */
    double reach = sqrt((double)longest_row * longest_block);
    const double flatter = reach > MAX_SCORE ? MAX_SCORE / reach : 1;
    if (flatter < 1)
        for (uint32_t i = 0; i < book->width * book->stride; i++)
            columns[i] = (float)(columns[i] * flatter);
    probe->longest_row = (float)(sqrt(longest_row) * flatter);
    return 1;
}

static void score(const gk_probe *probe, uint32_t first, uint32_t count, gk_scores *scores) {
    const float *values = probe->values + (size_t)first * probe->codebook.width;
    probe->scorer->score(&probe->codebook, values, count, scores);
}

/* In bits. A softmax would favour a block whose best symbol merely has no rivals, but a locker's
 * rivals are its other choices too. So there a symbol pays for all of its distance. */
static float best_cost(const gk_probe *probe, uint32_t block, float best, float total) {
    if (probe->layout.choices == 1) return total > 1 ? log2f(total) : 0;
    const float *values = probe->values + (size_t)block * probe->codebook.width;
    float length = 0;
    for (uint32_t k = 0; k < probe->codebook.width; k++) length += values[k] * values[k];
    const float most = (float)(INT16_MAX / GK_COST_PER_BIT / probe->layout.size);
    return fminf(fmaxf(sqrtf(length) * probe->longest_row - best, 0), most);
}

static void read_block(gk_probe *probe, uint32_t block, const gk_scores *scores) {
    float total;
    uint32_t best = probe->scorer->nearest(&probe->codebook, scores, &total), reach = SHORT_REACH;
    probe->scorer->alternatives(&probe->codebook, scores, best, GK_SHORT_LIST, &reach,
                                probe->short_lists[block]);
    probe->symbols[block] = (uint16_t)best;
    const float cost = best_cost(probe, block, scores->best, total);
    probe->block_costs[block] = (uint16_t)(cost * GK_COST_PER_BIT + 0.5f);
    probe->reaches[block] = (uint16_t)reach;
}

/* Not inlined, so that its scores are below the caller, where gk_wipe_stack reaches them. */
__attribute__((noinline)) static void read_turn(gk_probe *probe, uint32_t first, uint32_t end) {
    gk_scores scores[GK_GROUP];
    for (; first < end; first += GK_GROUP) {
        const uint32_t count = gk_smaller(end - first, GK_GROUP);
        score(probe, first, count, scores);
        for (uint32_t i = 0; i < count; i++) read_block(probe, first + i, &scores[i]);
    }
}

static void *read_blocks(void *argument) {
    gk_probe *probe = argument;
    const uint32_t blocks = probe->layout.blocks;
    for (uint32_t first; (first = atomic_fetch_add(&probe->next_block, BLOCKS_A_TURN)) < blocks;)
        read_turn(probe, first, gk_smaller(first + BLOCKS_A_TURN, blocks));
    gk_wipe_stack();
    return NULL;
}

/* The costs of eight choices. Each is at most a message's bits or INT16_MAX, so it fits. */
typedef int16_t octet __attribute__((vector_size(16)));

GK_INLINE void price_choices(const gk_probe *probe, uint32_t locker, int16_t *costs) {
    const uint32_t size = probe->layout.size;
    const uint16_t *blocks = probe->layout.subsets + (size_t)locker * size;
    for (uint32_t first = 0; first < probe->layout.choices; first += PRICED) {
        octet sums[PRICED / 8] = {0}, more;
        for (uint32_t i = 0; i < size; i++) EACH(part, PRICED / 8) {
            memcpy(&more, probe->block_costs + blocks[i] + first + 8 * part, sizeof more);
            sums[part] += more;
        }
        memcpy(costs + first, sums, sizeof sums);
    }
}

void gk_price_choices(const gk_probe *probe, uint32_t locker, int16_t *costs) {
    price_choices(probe, locker, costs);
}

GK_INLINE uint32_t price_locker(const gk_probe *probe, uint32_t locker) {
    const uint32_t size = probe->layout.size, choices = probe->layout.choices;
    const uint16_t *blocks = probe->layout.subsets + (size_t)locker * size;
    if (choices == 1) {
        uint32_t cost = 0;
        for (uint32_t i = 0; i < size; i++) cost += probe->block_costs[blocks[i]];
        return cost;
    }
    int16_t costs[GK_MAX_CHOICES], least = INT16_MAX;
    price_choices(probe, locker, costs);
    for (uint32_t choice = 0; choice < choices; choice++)
        least = costs[choice] < least ? costs[choice] : least;
    return (uint32_t)least;
}

static void *price_lockers(void *argument) {
    gk_probe *probe = argument;
    const uint32_t lockers = probe->layout.lockers;
    for (uint32_t at; (at = atomic_fetch_add(&probe->next_locker, LOCKERS_A_TURN)) < lockers;)
        for (const uint32_t end = gk_smaller(at + LOCKERS_A_TURN, lockers); at < end; at++)
            probe->locker_costs[at] = (uint16_t)price_locker(probe, at);
    gk_wipe_stack();
    return NULL;
}

int gk_probe_new(const gk_layout *layout, const float *values, const float *codebook,
                 uint32_t width, float sharpness, uint32_t kernel, uint32_t threads,
                 gk_probe **result) {
    *result = NULL;
    if (!gk_kernel_at(kernel) || !gk_layout_is_valid(layout) || width < 1 || width > MAX_WIDTH)
        return GK_INVALID;
    gk_probe *probe = aligned_alloc(_Alignof(gk_probe), sizeof *probe);
    if (!probe) return GK_NO_MEMORY;
    const uint32_t half = layout->alphabet / 2, stride = (half + GK_TILE - 1) & -GK_TILE;
    const size_t blocks = layout->blocks, column_bytes = (size_t)width * stride * sizeof(float);
    float *columns = aligned_alloc(64, column_bytes);
    *probe = (gk_probe){
        .layout = *layout,
        .codebook = {columns, width, half, stride},
        .scorer = gk_kernel_at(kernel)->scorer,
        .values = values,
        .symbols = calloc(blocks, sizeof *probe->symbols),
        .block_costs = calloc(blocks + PRICED, sizeof *probe->block_costs),
        .locker_costs = calloc(layout->lockers, sizeof *probe->locker_costs),
        .short_lists = malloc(blocks * sizeof *probe->short_lists),
        .reaches = calloc(blocks, sizeof *probe->reaches),
        .lists = calloc(blocks, sizeof *probe->lists),
        .alternatives =
            malloc((FIRST_PLACE + blocks * (GK_ALTERNATIVES + 1)) * sizeof *probe->alternatives),
        .used = FIRST_PLACE,
    };
    if (!columns || !probe->symbols || !probe->block_costs || !probe->locker_costs ||
        !probe->short_lists || !probe->reaches || !probe->lists || !probe->alternatives) {
        gk_probe_free(probe);
        return GK_NO_MEMORY;
    }
    memset(columns, 0, column_bytes);
    if (!load_codebook(probe, columns, codebook, sharpness)) {
        gk_probe_free(probe);
        return GK_INVALID;
    }
    const uint64_t products = (uint64_t)blocks * width * stride;
    gk_together(gk_smaller(products / PRODUCTS_A_THREAD, threads), read_blocks, probe);
    const uint64_t sums = (uint64_t)layout->lockers * layout->size * layout->choices;
    gk_together(gk_smaller(sums / PRODUCTS_A_THREAD, threads), price_lockers, probe);
    uint16_t lowest = UINT16_MAX;
    for (uint32_t locker = 0; locker < layout->lockers; locker++)
        lowest = probe->locker_costs[locker] < lowest ? probe->locker_costs[locker] : lowest;
    probe->lowest_cost = lowest;
    *result = probe;
    return GK_OK;
}

static void wipe_and_free(void *memory, size_t bytes) {
    if (memory) gk_wipe(memory, bytes);
    free(memory);
}

void gk_probe_free(gk_probe *probe) {
    if (!probe) return;
    const size_t blocks = probe->layout.blocks;
    free((void *)probe->codebook.columns);
    wipe_and_free(probe->symbols, blocks * sizeof *probe->symbols);
    wipe_and_free(probe->block_costs, blocks * sizeof *probe->block_costs);
    wipe_and_free(probe->locker_costs, probe->layout.lockers * sizeof *probe->locker_costs);
    wipe_and_free(probe->short_lists, blocks * sizeof *probe->short_lists);
    wipe_and_free(probe->reaches, blocks * sizeof *probe->reaches);
    wipe_and_free((void *)probe->lists, blocks * sizeof *probe->lists);
    wipe_and_free(probe->alternatives, probe->used * sizeof *probe->alternatives);
    wipe_and_free(probe, sizeof *probe);
}

const uint16_t *gk_probe_symbols(const gk_probe *probe) { return probe->symbols; }
uint32_t gk_probe_lowest_cost(const gk_probe *probe) { return probe->lowest_cost; }

void gk_probe_costs(const gk_probe *probe, uint16_t *costs) {
    gk_scores scores;
    for (uint32_t block = 0; block < probe->layout.blocks; block++) {
        const uint16_t base = probe->block_costs[block];
        score(probe, block, 1, &scores);
        for (size_t row = 0, half = probe->codebook.half; row < half; row++) {
            *costs++ = base + (uint16_t)GK_EXTRA(scores.best, scores.row[row]);
            *costs++ = base + (uint16_t)GK_EXTRA(scores.best, -scores.row[row]);
        }
    }
    gk_wipe(&scores, sizeof scores);
    gk_wipe_stack();
}

const gk_alternative *gk_list_alternatives(gk_probe *probe, uint32_t block) {
    uint32_t place = 0;
    if (!atomic_compare_exchange_strong(&probe->lists[block], &place, BEING_LISTED)) {
        while ((place = atomic_load(&probe->lists[block])) == BEING_LISTED) sched_yield();
        return probe->alternatives + place;
    }
    gk_scores scores;
    gk_alternative list[GK_ALTERNATIVES + 1];
    uint32_t reach = GK_MAX_EXTRA;
    score(probe, block, 1, &scores);
    const uint32_t best = probe->symbols[block];
    const uint32_t count = 1 + probe->scorer->alternatives(&probe->codebook, &scores, best,
                                                           GK_ALTERNATIVES, &reach, list);
    place = atomic_fetch_add(&probe->used, count);
    memcpy(probe->alternatives + place, list, count * sizeof *list);
    atomic_store_explicit(&probe->lists[block], place, memory_order_release);
    return probe->alternatives + place;
}
