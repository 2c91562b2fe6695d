"""Simulates hosts that deny namespaces or ptrace, as Docker does: with a seccomp filter."""

import subprocess

from support.tools import made_once, need

_SOURCE = r"""
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DENY(call) BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), \
                   BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM)

int main(int argc, char **argv) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        DENY(SYS_unshare),
        DENY(SYS_mount),
        DENY(strcmp(argv[1], "ptrace") ? SYS_mount : SYS_ptrace),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &program)) return 99;
    return execvp(argv[2], argv + 2);
}
"""


def denying(what):
    """Words to put before a command. `what` is "namespaces", or "ptrace" to deny both."""
    need("cc")

    def build(folder):
        subprocess.run(
            ["cc", "-xc", "-", "-o", folder / "deny"], input=_SOURCE.encode(), check=True
        )

    return [str(made_once(_SOURCE, build) / "deny"), what]
