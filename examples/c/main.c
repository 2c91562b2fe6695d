#include <stdio.h>

#include "sieve.h"

int main(void) {
    printf("%ld primes below a million\n", count_primes(1000000));
    return 0;
}
