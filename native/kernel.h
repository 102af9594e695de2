/* What each instruction set provides, and the SHA-256 constants that they share. */
#ifndef GK_KERNEL_H
#define GK_KERNEL_H

#include "glancekey.h"

#define GK_INLINE static inline __attribute__((always_inline))
#define GK_PRAGMA(text) _Pragma(#text)
#define GK_UNROLL_BY(count) GK_PRAGMA(GCC unroll count)
#ifdef __clang__ /* which would unroll by 64 before inlining has told it a loop's length */
#define GK_UNROLL GK_PRAGMA(clang loop unroll(full))
#else
#define GK_UNROLL GK_UNROLL_BY(64)
#endif
#define EACH(i, count) GK_UNROLL for (int i = 0; i < (count); i++)

#define GK_STRIDE 32 /* kernels take messages in multiples of this */
#define GK_TILE 64   /* and codebook rows in multiples of this */
#define GK_GROUP 4   /* blocks that are best scored together */
#define GK_MAX_HALF 2048

/* Eight big-endian words. A message and a digest have the same size, so the inner and the outer
 * hash of an HMAC are the same function from different states. */
typedef struct {
    _Alignas(32) uint32_t word[8];
} gk_words;

/* The states after the padded key blocks. */
typedef struct {
    gk_words inner, outer;
} gk_hmac;

/* `columns` holds `stride` rows, zero past `half`, and scaled so that a score is in bits. */
typedef struct {
    const float *columns;
    uint32_t width, half, stride;
} gk_codebook;

/* Where value `k` of a row is: tile after tile, and in a tile column after column. */
GK_INLINE size_t gk_column_place(size_t width, size_t row, size_t k) {
    return (row / GK_TILE * width + k) * GK_TILE + row % GK_TILE;
}

/* A block's dot product with each row of the codebook, and the largest magnitude among them. */
typedef struct {
    _Alignas(64) float row[GK_MAX_HALF];
    float best;
} gk_scores;

/* What a symbol with this score costs beyond the best one, once the fraction is cut off. */
#define GK_EXTRA(best, score) (((best) - (score)) * GK_COST_PER_BIT + 0.5f)
#define GK_NEVER 0xffff /* the `extra` that ends a list of alternatives */

/* Another symbol for a block: XOR `flip` into the best one, and pay `extra`. */
typedef struct {
    uint16_t flip, extra;
} gk_alternative;

typedef struct {
    void (*digests)(const gk_hmac *hmac, const gk_words *messages, size_t count, gk_words *out);
    /* Only each digest's last word, which is ready three rounds early. */
    void (*last_words)(const gk_hmac *hmac, const gk_words *messages, size_t count, uint32_t *out);
} gk_hasher;

typedef struct {
    void (*score)(const gk_codebook *codebook, const float *blocks, uint32_t count, gk_scores *out);
    /* The best symbol. `total` is the sum of 2^(score - best score) over all symbols. */
    uint32_t (*nearest)(const gk_codebook *codebook, const gk_scores *scores, float *total);
    /* Lists the other symbols whose extra is below `reach`, cheapest first, and an end mark. It
     * lowers `reach` until there are at most `room`, and returns how many there are. */
    uint32_t (*alternatives)(const gk_codebook *codebook, const gk_scores *scores, uint32_t best,
                             uint32_t room, uint32_t *reach, gk_alternative *list);
} gk_scorer;

typedef struct {
    const char *name;
    const gk_hasher *hasher;
    const gk_scorer *scorer;
} gk_kernel;

extern const gk_hasher gk_hasher_portable, gk_hasher_avx2, gk_hasher_avx512, gk_hasher_sha_ni,
    gk_hasher_neon, gk_hasher_armv8_sha2;
extern const gk_scorer gk_scorer_portable, gk_scorer_avx2, gk_scorer_avx512, gk_scorer_neon;

const gk_kernel *gk_kernel_at(uint32_t kernel); /* NULL if there is none */
void gk_hmac_init(gk_hmac *hmac, const uint8_t *key);
void gk_hmac_one(const gk_hmac *hmac, const gk_words *message, gk_words *digest);

/* The second half of a block that ends a 96-byte input: one key block and 32 bytes. */
static const uint32_t GK_PADDING[8] = {0x80000000, 0, 0, 0, 0, 0, 0, 96 * 8};

/* FIPS 180-4, section 4.2.2. */
static const uint32_t GK_K[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

GK_INLINE uint32_t gk_load_be(const uint8_t *bytes) {
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

GK_INLINE void gk_store_be(uint8_t *bytes, uint32_t word) {
    for (int i = 0; i < 4; i++) bytes[i] = (uint8_t)(word >> (24 - 8 * i));
}

#endif
