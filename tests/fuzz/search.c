/* libFuzzer target: every C entry point, on layouts, readings and lockers made from the input.
 *
 * Besides what the sanitizers see, it checks that no call passes its budget or gives a wrong
 * secret, that all kernels make the same lockers, and that a reading opens its own. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "glancekey.h"

typedef struct {
    const uint8_t *data;
    size_t size, at;
} input;

/* The input repeats, changed a little each time, so a short one can fill large arrays. */
static uint32_t take(input *in, int bytes) {
    uint32_t value = 0;
    for (; bytes; bytes--, in->at++)
        value = value << 8 | (uint8_t)(in->data[in->at % in->size] + in->at / in->size * 37);
    return value;
}

/* Raw floats include NaN, infinities and subnormals. */
static float *floats(input *in, size_t count, int raw) {
    float *values = malloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = take(in, raw ? 4 : 1);
        if (raw) memcpy(values + i, &bits, sizeof bits);
        else values[i] = ((float)bits - 128) / 64;
    }
    return values;
}

static const uint8_t KEY[GK_KEY_BYTES] = {1}, SALT[GK_KEY_BYTES] = {2};
static const uint8_t SECRET[GK_SECRET_BYTES] = {3, 4, 5};

static void check(int status, const gk_call *call) {
    assert(call->hashes <= call->budget);
    assert(status != GK_OPENED || !memcmp(call->secret, SECRET, sizeof SECRET));
}

/* As the SDK does: a band is searched only once those below it have fitted in the budget. */
static void search(input *in, gk_probe *probe, gk_call call) {
    uint32_t low = 0, high = gk_probe_lowest_cost(probe);
    for (int band = 0; band < 6 && call.budget; band++, low = high) {
        high += take(in, band == 5 ? 2 : 1);
        int status = gk_search(probe, low, high, &call);
        if (status == GK_INVALID) return;
        check(status, &call);
        if (status != GK_OK) return;
        call.budget -= call.hashes;
    }
}

static void lock_and_open(input *in, const gk_layout *layout, gk_probe *probe, uint32_t kernel) {
    const size_t bytes = (size_t)layout->lockers * GK_LOCKER_BYTES;
    uint8_t *lockers = malloc(bytes), *again = malloc(bytes), commitment[32], cancel = 0;
    uint16_t *symbols = malloc(layout->blocks * sizeof *symbols);
    memcpy(symbols, gk_probe_symbols(probe), layout->blocks * sizeof *symbols);
    for (uint32_t noise = take(in, 1) % 32; noise; noise--) {
        uint32_t block = take(in, 2) % layout->blocks;
        symbols[block] = (uint16_t)(take(in, 2) % (layout->alphabet + 1));
    }
    uint8_t *chosen = malloc(layout->lockers);
    for (uint32_t i = 0, spare = take(in, 1) == 255; i < layout->lockers; i++)
        chosen[i] = (uint8_t)(take(in, 1) % (layout->choices + (spare && i == 0)));
    gk_call call = {KEY, SALT, commitment, lockers, &cancel, kernel, 1, 1 << 20};
    if (gk_lock(layout, symbols, chosen, KEY, SALT, SECRET, kernel, lockers, commitment) == GK_OK) {
        assert(gk_lock(layout, symbols, chosen, KEY, SALT, SECRET, 0, again, commitment) == GK_OK);
        assert(!memcmp(lockers, again, bytes));
        assert(gk_scan(layout, symbols, &call) == GK_OPENED);
        check(GK_OPENED, &call);

        for (uint32_t damage = take(in, 1) % 4; damage; damage--) lockers[take(in, 2) % bytes] ^= 1;
        uint32_t flags = take(in, 1);
        commitment[0] ^= flags & 1; /* so that the search runs to the end of its budget */
        cancel = flags >> 1 == 127;
        call.threads = flags >> 5 == 1 ? 3 : 1;
        call.budget = take(in, 2) % 2048;
        check(gk_scan(layout, gk_probe_symbols(probe), &call), &call);
        search(in, probe, call);
    } else if (chosen[0] < layout->choices) {
        assert(gk_scan(layout, symbols, &call) == GK_INVALID);
    }
    free(lockers), free(again), free(symbols), free(chosen);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size) return 0;
    input in = {data, size, 0};
    const uint32_t flags = take(&in, 1), kernel = take(&in, 1) % 5, width = take(&in, 1) % 66;
    gk_layout layout;
    layout.lockers = take(&in, 2) % (flags & 1 ? 600 : 8);
    layout.size = take(&in, 1) % (flags & 2 ? 226 : 16);
    layout.blocks = take(&in, 1) % 48;
    layout.alphabet = take(&in, 2) % (flags & 4 ? 4100 : 40);
    layout.choices = flags & 128 ? take(&in, 1) % 50 : 1;
    const uint32_t starts = layout.blocks > layout.choices ? layout.blocks - layout.choices + 1 : 1;
    const size_t entries = (size_t)layout.lockers * layout.size;
    uint16_t *subsets = malloc(entries * sizeof *subsets);
    for (size_t i = 0; i < entries; i++)
        subsets[i] = (uint16_t)(take(&in, 1) % (starts + !!(flags & 8)));
    layout.subsets = subsets;
    float *sharpness = floats(&in, 1, flags & 16);
    float *values = floats(&in, (size_t)layout.blocks * width, flags & 32);
    float *codebook = floats(&in, (size_t)layout.alphabet / 2 * width, flags & 64);

    gk_probe *probe;
    if (gk_probe_new(&layout, values, codebook, width, *sharpness, kernel, 2, &probe) == GK_OK) {
        assert(gk_kernel_name(kernel));
        uint16_t *costs = malloc((size_t)layout.blocks * layout.alphabet * sizeof *costs);
        gk_probe_costs(probe, costs);
        free(costs);
        lock_and_open(&in, &layout, probe, kernel);
    }
    gk_probe_free(probe);
    free(subsets), free(sharpness), free(values), free(codebook);
    return 0;
}
