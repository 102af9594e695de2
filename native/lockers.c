/* Making lockers, and trying candidates against them on several threads. */
#include "lockers.h"

#include <pthread.h>
#include <string.h>

#define MAX_LOCKERS (1u << 20)
#define MAX_THREADS 64
#define CHECK_BYTES (GK_LOCKER_BYTES - GK_SECRET_BYTES)

static uint32_t whole_strides(uint32_t count) { return (count + GK_STRIDE - 1) & -GK_STRIDE; }

static uint32_t locker_of(const gk_words *message) {
    return message->word[0] & ((1u << GK_CHOICE_SHIFT) - 1);
}

static size_t mask_offset(const gk_layout *layout, uint32_t locker) {
    return (size_t)layout->lockers * CHECK_BYTES + (size_t)locker * GK_SECRET_BYTES;
}

gk_packing gk_packing_for(const gk_layout *layout) {
    uint32_t bits = 32 - (uint32_t)__builtin_clz(layout->alphabet - 1);
    return (gk_packing){bits, 32 / bits};
}

/* In runs, so that the compiler keeps several vectors of maxima and none waits for another. */
static int all_below(const uint16_t *values, size_t count, uint32_t limit) {
    enum { RUN = 64 };
    uint16_t highest[RUN] = {0};
    for (; count >= RUN; count -= RUN, values += RUN)
        for (int i = 0; i < RUN; i++) highest[i] = values[i] > highest[i] ? values[i] : highest[i];
    int below = 1;
    for (size_t i = 0; i < RUN; i++) below &= highest[i] < limit && (i >= count || values[i] < limit);
    return below;
}

int gk_layout_is_valid(const gk_layout *layout) {
    if (layout->alphabet < 2 || layout->alphabet > 4096 || layout->alphabet % 2 ||
        layout->lockers < 1 || layout->lockers > MAX_LOCKERS || layout->blocks > 65536 ||
        layout->size < 1 || layout->size > 7 * gk_packing_for(layout).per_word ||
        layout->choices < 1 || layout->choices > gk_smaller(layout->blocks, GK_MAX_CHOICES))
        return 0;
    const size_t entries = (size_t)layout->lockers * layout->size;
    return all_below(layout->subsets, entries, layout->blocks - layout->choices + 1);
}

static int symbols_are_valid(const gk_layout *layout, const uint16_t *symbols) {
    return gk_layout_is_valid(layout) && all_below(symbols, layout->blocks, layout->alphabet);
}

GK_INLINE void pack(const gk_layout *layout, uint32_t bits, const uint16_t *symbols,
                    uint32_t choice, uint32_t first, uint32_t end, gk_words *message) {
    const uint32_t size = layout->size, per_word = 32 / bits;
    symbols += choice;
    const uint16_t *block = layout->subsets + (size_t)first * size;
    for (uint32_t locker = first; locker < end; locker++, message++) {
        *message = (gk_words){{locker | choice << GK_CHOICE_SHIFT}};
        uint32_t *word = message->word + 1, left = size;
        for (; left >= per_word; left -= per_word) {
            uint32_t packed = 0;
            _Pragma("GCC unroll 32") for (uint32_t i = 0; i < per_word; i++)
                packed |= (uint32_t)symbols[*block++] << (i * bits);
            *word++ = packed;
        }
        if (left) {
            uint32_t packed = 0;
            for (uint32_t i = 0; i < left; i++) packed |= (uint32_t)symbols[*block++] << (i * bits);
            *word = packed;
        }
    }
}

/* The messages of lockers `first` to `end` - 1, with one choice. */
static void gather(const gk_layout *layout, const uint16_t *symbols, uint32_t choice,
                   uint32_t first, uint32_t end, gk_words *messages) {
/* A copy for each symbol width, in which the shifts are constants. */
#define WIDTH(bits) case bits: pack(layout, bits, symbols, choice, first, end, messages); break;
    switch (gk_packing_for(layout).bits) {
        WIDTH(1) WIDTH(2) WIDTH(3) WIDTH(4) WIDTH(5) WIDTH(6)
        WIDTH(7) WIDTH(8) WIDTH(9) WIDTH(10) WIDTH(11) WIDTH(12)
    }
}

/* Masking and unmasking are the same step. */
static void mask(const gk_words *digest, const uint8_t *from, uint8_t *to) {
    for (int i = 0; i < 4; i++) gk_store_be(to + 4 * i, gk_load_be(from + 4 * i) ^ digest->word[i]);
}

static void commit(const gk_hmac *hmac, const uint8_t *secret, uint8_t *commitment) {
    gk_words message = {{0}}, digest;
    for (int i = 0; i < 4; i++) message.word[i] = gk_load_be(secret + 4 * i);
    gk_hmac_one(hmac, &message, &digest);
    for (int i = 0; i < 8; i++) gk_store_be(commitment + 4 * i, digest.word[i]);
    gk_wipe(&message, sizeof message);
}

int gk_lock(const gk_layout *layout, const uint16_t *symbols, const uint8_t *chosen,
            const uint8_t *key, const uint8_t *salt, const uint8_t *secret, uint32_t kernel,
            uint8_t *lockers, uint8_t *commitment) {
    if (!gk_kernel_at(kernel) || !symbols_are_valid(layout, symbols)) return GK_INVALID;
    for (uint32_t locker = 0; locker < layout->lockers; locker++)
        if (chosen[locker] >= layout->choices) return GK_INVALID;
    struct {
        gk_hmac hmac;
        gk_words messages[GK_BATCH], digests[GK_BATCH];
    } work = {0};
    gk_hmac_init(&work.hmac, salt);
    commit(&work.hmac, secret, commitment);
    gk_hmac_init(&work.hmac, key);
    for (uint32_t first = 0; first < layout->lockers; first += GK_BATCH) {
        uint32_t count = gk_smaller(layout->lockers - first, GK_BATCH);
        for (uint32_t locker = first; locker < first + count; locker++)
            gather(layout, symbols, chosen[locker], locker, locker + 1, &work.messages[locker - first]);
        gk_kernel_at(kernel)->hasher->digests(&work.hmac, work.messages, whole_strides(count),
                                              work.digests);
        for (uint32_t i = 0; i < count; i++) {
            uint8_t *check = lockers + (size_t)(first + i) * CHECK_BYTES;
            check[0] = (uint8_t)(work.digests[i].word[7] >> 8);
            check[1] = (uint8_t)work.digests[i].word[7];
            mask(&work.digests[i], secret, lockers + mask_offset(layout, first + i));
        }
    }
    gk_wipe(&work, sizeof work);
    gk_wipe_stack();
    return GK_OK;
}

/* The first worker to end the job decides how it ended. */
static int finish(gk_job *job, int status) {
    int running = GK_OK;
    return atomic_compare_exchange_strong(&job->status, &running, status);
}

/* One wrong candidate in 65,536 passes the check; only the right one matches the commitment. */
__attribute__((noinline)) static void confirm(gk_job *job, const gk_words *message) {
    gk_words digest;
    uint8_t secret[GK_SECRET_BYTES], commitment[32], difference = 0;
    gk_hmac_one(&job->hmac, message, &digest);
    mask(&digest, job->call->lockers + mask_offset(job->layout, locker_of(message)), secret);
    commit(&job->commit, secret, commitment);
    for (int i = 0; i < 32; i++) difference |= commitment[i] ^ job->call->commitment[i];
    if (!difference && finish(job, GK_OPENED)) memcpy(job->call->secret, secret, sizeof secret);
    gk_wipe(secret, sizeof secret);
    gk_wipe(&digest, sizeof digest);
}

void gk_flush(gk_worker *worker) {
    gk_job *job = worker->job;
    const gk_call *call = job->call;
    uint32_t count = worker->count, last[GK_BATCH];
    worker->count = 0;
    if (worker->stopped) return;
    uint64_t spent = atomic_fetch_add_explicit(&job->claimed, count, memory_order_relaxed);
    count = spent < call->budget ? gk_smaller(call->budget - spent, count) : 0;
    job->hasher->last_words(&job->hmac, worker->batch, whole_strides(count), last);
    const uint8_t *checks = call->lockers;
    for (uint32_t i = 0; i < count; i++) {
        const uint8_t *check = checks + (size_t)locker_of(&worker->batch[i]) * CHECK_BYTES;
        if ((uint16_t)last[i] == (uint16_t)(check[0] << 8 | check[1]))
            confirm(job, &worker->batch[i]);
    }
    if (__atomic_load_n(call->cancel, __ATOMIC_RELAXED)) finish(job, GK_CANCELLED);
    worker->stopped = spent + count >= call->budget || atomic_load(&job->status) != GK_OK;
}

static void *work(void *argument) {
    gk_job *job = argument;
    gk_worker worker = {.job = job};
    const uint32_t lockers = job->layout->lockers;
    while (!worker.stopped) {
        uint32_t first = atomic_fetch_add(&job->next_locker, GK_BATCH);
        if (first >= lockers) break;
        job->source(&worker, first, gk_smaller(first + GK_BATCH, lockers));
    }
    gk_flush(&worker);
    gk_wipe(&worker, sizeof worker);
    gk_wipe_stack();
    return NULL;
}

void gk_together(uint32_t count, void *(*task)(void *), void *argument) {
    pthread_t threads[MAX_THREADS];
    uint32_t started = 0;
    while (started + 1 < gk_smaller(count, MAX_THREADS) &&
           pthread_create(&threads[started], NULL, task, argument) == 0)
        started++;
    task(argument);
    while (started) pthread_join(threads[--started], NULL);
}

int gk_run(const gk_layout *layout, gk_source *source, void *context, gk_call *call) {
    call->hashes = 0;
    if (!gk_kernel_at(call->kernel)) return GK_INVALID;
    gk_job job = {.layout = layout,
                  .packing = gk_packing_for(layout),
                  .source = source,
                  .context = context,
                  .call = call,
                  .hasher = gk_kernel_at(call->kernel)->hasher};
    gk_hmac_init(&job.hmac, call->key);
    gk_hmac_init(&job.commit, call->salt);
    gk_together(call->threads, work, &job);

    uint64_t claimed = job.claimed;
    call->hashes = claimed < call->budget ? claimed : call->budget;
    int status = job.status;
    gk_wipe(&job, sizeof job);
    return status;
}

static void each_once(gk_worker *worker, uint32_t first, uint32_t end) {
    const gk_job *job = worker->job;
    for (uint32_t choice = 0; choice < job->layout->choices && !worker->stopped; choice++) {
        gather(job->layout, job->context, choice, first, end, worker->batch);
        worker->count = end - first;
        gk_flush(worker);
    }
}

int gk_scan(const gk_layout *layout, const uint16_t *symbols, gk_call *call) {
    if (!symbols_are_valid(layout, symbols)) return GK_INVALID;
    return gk_run(layout, each_once, (void *)symbols, call);
}
