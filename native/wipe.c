#include <string.h>

#include "lockers.h"

void gk_wipe(void *memory, size_t bytes) {
    if (bytes) memset(memory, 0, bytes);
    __asm__ __volatile__("" : : "r"(memory) : "memory"); /* so that the store is not "dead" */
}

__attribute__((noinline)) void gk_wipe_stack(void) {
    char below[64 << 10]; /* a search goes about 50 KB deep; musl gives a thread 128 */
    gk_wipe(below, sizeof below);
}
