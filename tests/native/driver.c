/* Runs cases from standard input through every kernel, so that builds which Python cannot load
 * (sanitized, or for another CPU) face the same reference. test_kernels.py has the layout. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "glancekey.h"

static void *take(size_t bytes) { /* exactly sized, so that ASan sees any overrun */
    void *memory = malloc(bytes);
    if (!memory || fread(memory, 1, bytes, stdin) != bytes) exit(2);
    return memory;
}

static void hex(const void *data, size_t bytes) {
    putchar(' ');
    for (size_t i = 0; i < bytes; i++) printf("%02x", ((const uint8_t *)data)[i]);
}

static void outcome(int status, gk_call *call) {
    printf(" %d %llu", status, (unsigned long long)call->hashes);
    hex(call->secret, GK_SECRET_BYTES);
    memset(call->secret, 0, GK_SECRET_BYTES);
}

int main(void) {
    struct { uint32_t lockers, size, blocks, alphabet, choices, width, high; } in;
    while (fread(&in, sizeof in, 1, stdin) == 1) {
        uint8_t *key = take(32), *salt = take(32), *secret = take(16), cancel = 0, commitment[32];
        uint16_t *subsets = take(2 * in.lockers * in.size), *symbols = take(2 * in.blocks);
        float *values = take(4 * in.blocks * in.width), *book = take(2 * in.alphabet * in.width);
        uint8_t *chosen = take(in.lockers), *lockers = malloc(in.lockers * GK_LOCKER_BYTES);
        gk_layout layout = {subsets, in.lockers, in.size, in.blocks, in.alphabet, in.choices};
        for (uint32_t kernel = 0; gk_kernel_name(kernel); kernel++) {
            gk_probe *probe;
            if (gk_lock(&layout, symbols, chosen, key, salt, secret, kernel, lockers, commitment) ||
                gk_probe_new(&layout, values, book, in.width, 1, kernel, 3, &probe))
                return 3;
            printf("%s", gk_kernel_name(kernel));
            hex(lockers, in.lockers * GK_LOCKER_BYTES);
            hex(commitment, sizeof commitment);
            hex(gk_probe_symbols(probe), 2 * in.blocks);
            gk_call call = {key, salt, commitment, lockers, &cancel, kernel, 3, 1 << 20, 0, {0}};
            uint32_t high = gk_probe_lowest_cost(probe) + in.high;
            /* Only the last locker can open, so the tail of the last batch is what counts. */
            memset(lockers, 0, 2 * (in.lockers - 1));
            outcome(gk_scan(&layout, symbols, &call), &call);
            call.key = salt; /* a wrong key: the search runs to the end of its band or budget */
            call.budget = 20000;
            outcome(gk_search(probe, 0, high, &call), &call);
            putchar('\n');
            gk_probe_free(probe);
        }
        void *all[] = {key, salt, secret, subsets, symbols, values, book, chosen, lockers};
        for (size_t i = 0; i < sizeof all / sizeof *all; i++) free(all[i]);
    }
    return 0;
}
