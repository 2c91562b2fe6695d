/* The number of primes below `limit`, or -1 if there is no memory for the sieve. */
long count_primes(long limit);
