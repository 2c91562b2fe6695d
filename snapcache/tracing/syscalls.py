"""Each syscall that takes a path, changes a file by descriptor, or reaches outside the command.

Every other call up to LAST_KNOWN either touches no file, or needs a descriptor whose opening was
seen. A call's name here is the name of its handler.
"""

from __future__ import annotations

MACHINES = ("x86_64", "aarch64")
AUDIT_ARCHITECTURES = (0xC000003E, 0xC00000B7)
LAST_KNOWN = 469

# name: (x86-64, aarch64)
Table = dict[str, tuple[int, int | None]]

RENAMES: Table = {"rename": (82, None), "renameat": (264, 38), "renameat2": (316, 276)}

FILES: Table = {
    **RENAMES,
    "open": (2, None),
    "creat": (85, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "stat": (4, None),
    "lstat": (6, None),
    "newfstatat": (262, 79),
    "statx": (332, 291),
    "access": (21, None),
    "faccessat": (269, 48),
    "faccessat2": (439, 439),
    "readlink": (89, None),
    "readlinkat": (267, 78),
    "getdents": (78, None),
    "getdents64": (217, 61),
    "chdir": (80, 49),
    "statfs": (137, 43),
    "inotify_add_watch": (254, 27),
    "name_to_handle_at": (303, 264),
    "execve": (59, 221),
    "execveat": (322, 281),
    "truncate": (76, 45),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "link": (86, None),
    "linkat": (265, 37),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "rmdir": (84, None),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "lchown": (94, None),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "utimensat": (280, 88),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "setxattrat": (463, 463),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
    "removexattrat": (466, 466),
    "getxattr": (191, 8),
    "lgetxattr": (192, 9),
    "getxattrat": (464, 464),
    "listxattr": (194, 11),
    "llistxattr": (195, 12),
    "listxattrat": (465, 465),
    "file_getattr": (468, 468),
    "umask": (95, 166),
}

SOCKETS: Table = {
    "bind": (49, 200),
    "connect": (42, 203),
    "accept": (43, 202),
    "accept4": (288, 242),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
}

PROCESSES: Table = {
    "ptrace": (101, 117),
    "clone": (56, 220),
    "kill": (62, 129),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "pidfd_send_signal": (424, 424),
    "ioctl": (16, 29),
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
}

# If one of these succeeds, paths may mean something else, or files change unseen.
UNFOLLOWED: Table = {
    "mount": (165, 40),
    "umount2": (166, 39),
    "pivot_root": (155, 41),
    "chroot": (161, 51),
    "setns": (308, 268),
    "open_tree": (428, 428),
    "open_tree_attr": (467, 467),
    "move_mount": (429, 429),
    "fsopen": (430, 430),
    "fspick": (433, 433),
    "mount_setattr": (442, 442),
    "open_by_handle_at": (304, 265),
    "pidfd_getfd": (438, 438),
    "fanotify_mark": (301, 263),
    "file_setattr": (469, 469),
    "uselib": (134, None),
    "acct": (163, 89),
    "swapon": (167, 224),
    "swapoff": (168, 225),
    "quotactl": (179, 60),
    "quotactl_fd": (443, 443),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "add_key": (248, 217),
}

# These stop only on the descriptors that the command has inherited.
READS: Table = {
    "read": (0, 63),
    "readv": (19, 65),
    "preadv2": (327, 286),
    "recvfrom": (45, 207),
    "recvmsg": (47, 212),
    "recvmmsg": (299, 243),
}
TRANSFERS: Table = {
    "pread64": (17, 67),
    "preadv": (295, 69),
    "write": (1, 64),
    "writev": (20, 66),
    "pwrite64": (18, 68),
    "pwritev": (296, 70),
    "pwritev2": (328, 287),
    "ftruncate": (77, 46),
    "fallocate": (285, 47),
    "flock": (73, 32),
    "mmap": (9, 222),
    "sendfile": (40, 71),
    "splice": (275, 76),
    "tee": (276, 77),
    "vmsplice": (278, 75),
    "copy_file_range": (326, 285),
    "epoll_ctl": (233, 21),
}
WAITS: Table = {"select": (23, None), "pselect6": (270, 72), "poll": (7, None), "ppoll": (271, 73)}
DUPLICATES: Table = {"dup": (32, 23), "dup2": (33, None), "dup3": (292, 24), "fcntl": (72, 25)}
CLOSES: Table = {"close": (3, 57), "close_range": (436, 436), "dup2": (33, None), "dup3": (292, 24)}

# These tell what a descriptor is.
QUESTIONS: Table = {
    "fstat": (5, 80),
    "ioctl": (16, 29),
    "lseek": (8, 62),
}
# What a tracer has a process call.
INJECTED: Table = {
    "write": (1, 64),
    "mmap": (9, 222),
    "munmap": (11, 215),
    "prctl": (157, 167),
    "futex": (202, 98),
    "exit_group": (231, 94),
    "seccomp": (317, 277),
}

# Which arguments are descriptors, where that is not the first alone.
DESCRIPTOR_ARGUMENTS = {
    "mmap": (4,),
    "sendfile": (0, 1),
    "splice": (0, 2),
    "tee": (0, 1),
    "copy_file_range": (0, 2),
    "epoll_ctl": (2,),
}

# A ring's file operations are no syscalls, so it is refused; libuv and others then do without.
REFUSED: Table = {"io_uring_setup": (425, 425)}
NESTING_PROBE: Table = {"getpgid": (121, 155)}


def numbers(table: Table, machine: str) -> dict[str, int]:
    column = MACHINES.index(machine)
    return {name: number for name, row in table.items() if (number := row[column]) is not None}
