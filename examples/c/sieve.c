#include <stdlib.h>

#include "sieve.h"

long count_primes(long limit) {
    char *is_multiple = calloc(limit + 1, 1);
    long count = 0;
    if (!is_multiple) return -1;
    for (long n = 2; n < limit; n++) {
        if (is_multiple[n]) continue;
        count++;
        for (long multiple = 2 * n; multiple < limit; multiple += n) is_multiple[multiple] = 1;
    }
    free(is_multiple);
    return count;
}
