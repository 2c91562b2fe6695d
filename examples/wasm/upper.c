/* Copies a file in upper case.
 *
 *   clang --target=wasm32-wasi -O2 upper.c -o upper.wasm
 *   snapcache wasm upper.wasm --in src --out dist -- src/a.txt dist/a.txt
 */
#include <ctype.h>
#include <stdio.h>

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s FROM TO\n", argv[0]);
        return 2;
    }
    FILE *from = fopen(argv[1], "rb");
    if (!from) return perror(argv[1]), 1;
    FILE *to = fopen(argv[2], "wb");
    if (!to) return perror(argv[2]), 1;
    long count = 0;
    for (int byte; (byte = getc(from)) != EOF; count++) putc(toupper(byte), to);
    printf("%ld bytes\n", count);
    return fclose(to) != 0;
}
