/* Plain C, one message at a time: the last resort, and the key set-up for every kernel. */
#define LANES 1
#define TARGET
#define HASHER gk_hasher_portable
#define SCORER gk_scorer_portable
#include "lanes.h"
#include "scores.h"

/* FIPS 180-4, section 5.3.3. */
static const gk_words START = {{0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f,
                                0x9b05688c, 0x1f83d9ab, 0x5be0cd19}};

static void absorb_key(gk_words *state, const uint8_t *key, uint32_t mask) {
    words block[1][64];
    for (int i = 0; i < 16; i++)
        block[0][i] = EACH_LANE(mask ^ (i < 8 ? gk_load_be(key + 4 * i) : 0));
    compress(&START, block, 64);
    for (int i = 0; i < 8; i++) state->word[i] = block[0][i][0];
    gk_wipe(block, sizeof block);
}

void gk_hmac_init(gk_hmac *hmac, const uint8_t *key) {
    absorb_key(&hmac->inner, key, 0x36363636);
    absorb_key(&hmac->outer, key, 0x5c5c5c5c);
}

void gk_hmac_one(const gk_hmac *hmac, const gk_words *message, gk_words *digest) {
    digests(hmac, message, 1, digest);
}
