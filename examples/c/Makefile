CFLAGS = -O2 -Wall

primes: main.o sieve.o
	$(CC) -o $@ $^

main.o sieve.o: sieve.h

clean:
	rm -f primes *.o
