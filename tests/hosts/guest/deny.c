/* deny WHAT COMMAND...: runs a command on a poorer host, made with a seccomp filter. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct sock_filter rules[128];
static unsigned short count;

static void add(int code, unsigned value, int if_false) {
    rules[count++] = (struct sock_filter){code, 0, if_false, value};
}

/* Fails the call if its first argument is `first`; -1 is any. */
static void deny(int call, int first, int error) {
    add(BPF_LD | BPF_W | BPF_ABS, 0, 0);
    add(BPF_JMP | BPF_JEQ, call, first < 0 ? 1 : 3);
    if (first >= 0) {
        add(BPF_LD | BPF_W | BPF_ABS, 16, 0);
        add(BPF_JMP | BPF_JEQ, first, 1);
    }
    add(BPF_RET, SECCOMP_RET_ERRNO | error, 0);
}

int main(int argc, char **argv) {
    static const int of_linux[] = {
        SYS_ptrace, SYS_unshare, SYS_mount, SYS_prctl, SYS_seccomp, SYS_inotify_init1, SYS_kcmp,
        SYS_copy_file_range, SYS_memfd_create, SYS_eventfd2, SYS_epoll_create1, SYS_pidfd_open,
        SYS_renameat2, SYS_fallocate, SYS_splice, SYS_syncfs, SYS_signalfd4, SYS_llistxattr,
    };
    const char *what = argv[1];
    if (!strcmp(what, "mounts")) deny(SYS_mount, -1, EACCES);
    else if (!strcmp(what, "syscall-info")) deny(SYS_ptrace, 0x420e, EIO);
    else if (!strcmp(what, "filters")) deny(SYS_prctl, PR_SET_SECCOMP, EINVAL);
    else if (!strcmp(what, "linux"))
        for (unsigned i = 0; i < sizeof of_linux / sizeof *of_linux; i++)
            deny(of_linux[i], -1, ENOSYS);
    else {
        deny(SYS_unshare, -1, EPERM);
        deny(SYS_mount, -1, EPERM);
        if (!strcmp(what, "ptrace")) deny(SYS_ptrace, -1, EPERM);
    }
    add(BPF_RET, SECCOMP_RET_ALLOW, 0);
    struct sock_fprog program = {count, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &program)) return 99;
    return execvp(argv[2], argv + 2);
}
