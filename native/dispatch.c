/* Finds, once, the kernels that this CPU and operating system can run. */
#include <pthread.h>

#include "kernel.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

static gk_kernel kernels[4];
static uint32_t count;

static void offer(int usable, const char *name, const gk_hasher *hasher, const gk_scorer *scorer) {
    if (usable) kernels[count++] = (gk_kernel){name, hasher, scorer};
}

static void detect(void) {
#if defined(__x86_64__)
    /* __builtin_cpu_supports also checks that the operating system saves the wide registers. */
    __builtin_cpu_init();
    unsigned a, b, c, d;
    int sha = __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_SHA);
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#ifdef GK_SIMULATE_AVX512
    int avx512 = 1;
#else
    int avx512 = __builtin_cpu_supports("avx512f");
#endif
    offer(avx512, "avx512", &gk_hasher_avx512, &gk_scorer_avx512);
    offer(sha && __builtin_cpu_supports("sse4.1"), "sha-ni", &gk_hasher_sha_ni,
          avx2 ? &gk_scorer_avx2 : &gk_scorer_portable);
    offer(avx2, "avx2", &gk_hasher_avx2, &gk_scorer_avx2);
#elif defined(__aarch64__)
#ifdef __linux__
    offer((getauxval(AT_HWCAP) & HWCAP_SHA2) != 0, "armv8-sha2", &gk_hasher_armv8_sha2,
          &gk_scorer_neon);
#endif
    offer(1, "neon", &gk_hasher_neon, &gk_scorer_neon);
#endif
    offer(1, "portable", &gk_hasher_portable, &gk_scorer_portable);
}

const gk_kernel *gk_kernel_at(uint32_t kernel) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, detect);
    return kernel < count ? &kernels[kernel] : NULL;
}

const char *gk_kernel_name(uint32_t kernel) {
    const gk_kernel *found = gk_kernel_at(kernel);
    return found ? found->name : NULL;
}
