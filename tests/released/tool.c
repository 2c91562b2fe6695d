/* The only program that the fixtures' records ran, as `build`, `test` and `sh`.
   It needs no libc, so they observed no file of the host, and hold on every machine. */
#include <fcntl.h>
#include <sys/syscall.h>

static long call(long number, long a, long b, long c) {
    long result;
    __asm__ volatile("syscall" : "=a"(result) : "a"(number), "D"(a), "S"(b), "d"(c)
                     : "rcx", "r11", "memory");
    return result;
}

#define CALL(name, a, b, c) call(SYS_##name, (long)(a), (long)(b), (long)(c))
#define SAY(descriptor, text) CALL(write, descriptor, text, sizeof text - 1)
#define PUT(path, flags, text) SAY(CALL(open, path, O_WRONLY | (flags), 0666), text)
#define NEW (O_CREAT | O_EXCL)

static char buffer[4096];

static void take(const char *path) {
    CALL(read, CALL(open, path, O_RDONLY, 0), buffer, sizeof buffer);
}

static void build(void) {
    CALL(read, 0, buffer, 3);
    CALL(stat, "missing", buffer, 0);
    take("input");
    take("../above");
    CALL(stat, "folder", buffer, 0);
    CALL(readlink, "pointer", buffer, sizeof buffer);
    CALL(getdents64, CALL(open, "listed", O_RDONLY | O_DIRECTORY, 0), buffer, sizeof buffer);

    CALL(unlink, "doomed", 0, 0);
    CALL(mkdir, "made", 0750, 0);
    PUT("made/new", NEW, "a new file\n");
    CALL(link, "made/new", "made/twin", 0);
    CALL(symlink, "new", "made/link", 0);
    PUT("truncated", O_CREAT | O_TRUNC, "overwritten\n");
    PUT("appended", O_APPEND, "and more\n");
    CALL(chmod, "script", 0755, 0);
    PUT("draft", NEW, "renamed over\n");
    CALL(rename, "draft", "replaced", 0);
    PUT("rotated", O_APPEND, "last line\n");
    CALL(unlink, "rotated", 0, 0);
    CALL(mkdir, "dist", 0777, 0);
    PUT("dist/declared", NEW, "a declared output\n");
    SAY(1, "said on stdout\n");
    SAY(2, "said on stderr\n");
}

static void compare(void) {
    CALL(stat, "newer", buffer, 0);
    CALL(stat, "older", buffer, 0);
}

static void install(void) {
    take("lock");
    CALL(mkdir, "node_modules", 0777, 0);
    PUT("node_modules/package", NEW, "an installed package\n");
    CALL(symlink, "package", "node_modules/alias", 0);
}

__attribute__((used)) static void enter(long *stack) {
    long words = stack[0];
    words == 1 ? build() : words == 3 ? install() : compare();
    CALL(exit_group, 0, 0, 0);
}

__asm__(".globl _start\n_start: mov %rsp, %rdi\ncall enter");
