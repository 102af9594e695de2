/* SHA-256, written once for any vector width. Each lane hashes its own message. The including
 * file defines LANES, TARGET and HASHER, and may replace the defaults below. */
#include <string.h>

#include "kernel.h"

#ifndef CHAINS
#define CHAINS 1                /* vectors of messages whose rounds are interleaved */
#define UNROLL_ROUNDS GK_UNROLL /* so that the padding's constant words fold into the schedule */
#endif

typedef uint32_t words __attribute__((vector_size(4 * LANES)));

#define ROTATE(x, n) ((x) >> (n) | (x) << (32 - (n)))
#define EACH_LANE(value) ((words){0} + (value))

TARGET GK_INLINE void one_round(words state[8], const words *word, uint32_t constant) {
    const words a = state[0], b = state[1], c = state[2], d = state[3];
    const words e = state[4], f = state[5], g = state[6], h = state[7];
    const words sum = h + (*word + constant) + (g ^ (e & (f ^ g))) +
                      (ROTATE(e, 6) ^ ROTATE(e, 11) ^ ROTATE(e, 25));
    state[0] = sum + (b ^ ((a ^ b) & (b ^ c))) + (ROTATE(a, 2) ^ ROTATE(a, 13) ^ ROTATE(a, 22));
    state[1] = a, state[2] = b, state[3] = c;
    state[4] = d + sum;
    state[5] = e, state[6] = f, state[7] = g;
}

/* Word `t` of the schedule, from the sixteen before it. */
TARGET GK_INLINE void extend(words w[64], int t) {
    const words x = w[t - 15], y = w[t - 2];
    w[t] = w[t - 16] + (ROTATE(x, 7) ^ ROTATE(x, 18) ^ x >> 3) + w[t - 7] +
           (ROTATE(y, 17) ^ ROTATE(y, 19) ^ y >> 10);
}

/* Replaces the first eight words of each chain's block with start + the state after `rounds`. */
TARGET GK_INLINE void compress(const gk_words *start, words block[CHAINS][64], int rounds) {
    words state[CHAINS][8];
    EACH(c, CHAINS) EACH(i, 8) state[c][i] = EACH_LANE(start->word[i]);
    UNROLL_ROUNDS for (int t = 0; t < rounds - 16; t++) EACH(c, CHAINS) {
        one_round(state[c], &block[c][t], GK_K[t]);
        extend(block[c], t + 16);
    }
    UNROLL_ROUNDS for (int t = rounds - 16; t < rounds; t++)
        EACH(c, CHAINS) one_round(state[c], &block[c][t], GK_K[t]);
    EACH(c, CHAINS) EACH(i, 8) block[c][i] = state[c][i] + start->word[i];
}

/* LANES messages, as a vector for each of their words. */
TARGET GK_INLINE void transpose(const gk_words *messages, words columns[8]) {
#ifdef EVEN_LANES /* clang would move the words one by one */
    words dealt[4][8];
    EACH(i, 8) memcpy(&dealt[0][i], (const char *)messages + i * sizeof(words), sizeof(words));
    EACH(pass, 3) EACH(i, 4) {
        const words left = dealt[pass][2 * i], right = dealt[pass][2 * i + 1];
        dealt[pass + 1][i] = __builtin_shufflevector(left, right, EVEN_LANES);
        dealt[pass + 1][4 + i] = __builtin_shufflevector(left, right, ODD_LANES);
    }
    EACH(i, 8) columns[i] = dealt[3][i];
#else
    uint32_t all[8][LANES];
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < 8; i++) all[i][lane] = messages[lane].word[i];
    memcpy(columns, all, sizeof all);
#endif
}

/* Word 7 of a digest is word 4 of the state three rounds earlier. */
#define LAST_WORD_ROUNDS 61

TARGET GK_INLINE void hmac_lanes(const gk_hmac *hmac, const gk_words *messages,
                                 words block[CHAINS][64], int outer_rounds) {
    EACH(c, CHAINS) {
        transpose(messages + c * LANES, block[c]);
        EACH(i, 8) block[c][8 + i] = EACH_LANE(GK_PADDING[i]);
    }
    compress(&hmac->inner, block, 64);
    compress(&hmac->outer, block, outer_rounds);
}

TARGET static void digests(const gk_hmac *hmac, const gk_words *messages, size_t count,
                           gk_words *out) {
    for (size_t first = 0; first < count; first += CHAINS * LANES) {
        words block[CHAINS][64];
        hmac_lanes(hmac, messages + first, block, 64);
        EACH(c, CHAINS) for (int lane = 0; lane < LANES; lane++)
            for (int i = 0; i < 8; i++) out[first + c * LANES + lane].word[i] = block[c][i][lane];
    }
}

TARGET static void last_words(const gk_hmac *hmac, const gk_words *messages, size_t count,
                              uint32_t *out) {
    for (size_t first = 0; first < count; first += CHAINS * LANES) {
        words block[CHAINS][64];
        hmac_lanes(hmac, messages + first, block, LAST_WORD_ROUNDS);
        EACH(c, CHAINS) {
            words last = block[c][4] + (hmac->outer.word[7] - hmac->outer.word[4]);
            memcpy(out + first + c * LANES, &last, sizeof last);
        }
    }
}

const gk_hasher HASHER = {digests, last_words};
