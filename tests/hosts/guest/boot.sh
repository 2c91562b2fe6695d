#!/bin/sh
# The guest's first process. It plays the set on each host that the kernel's command line names.
export PATH=/opt/venv/bin:/usr/bin:/usr/sbin HOME=/home/user LANG=C.UTF-8
busybox mount -t proc none /proc
busybox mount -t sysfs none /sys
busybox mount -t cgroup2 none /sys/fs/cgroup
busybox mkdir -p /dev/pts /dev/shm /run/user/1000
busybox mount -t devpts none /dev/pts
busybox mount -t tmpfs none /dev/shm
busybox ln -s /proc/self/fd /dev/fd
busybox ip link set lo up
echo 1 >/proc/sys/kernel/yama/ptrace_scope
chown 1000:1000 /home/user /run/user/1000
cd /home/user || exit

as_user() { setpriv --reuid=1000 --regid=1000 --clear-groups env "$@" </dev/null; }

plain() { as_user python3 /opt/guest/play.py; }

no_mounts() {
    cc /opt/guest/deny.c -o /usr/bin/deny && as_user deny mounts python3 /opt/guest/play.py
}

# The image is empty but for links, and borrows the guest's programs.
container() {
    busybox mkdir -p /image/tmp /image/root
    cp -P /bin /lib /lib64 /sbin /image
    tar -C /image -cf /image.tar .
    podman="as_user XDG_RUNTIME_DIR=/run/user/1000 podman --cgroup-manager=cgroupfs"
    podman="$podman --storage-driver=overlay"
    $podman import -q /image.tar bare >/dev/null &&
        $podman run --network=none --volume=/usr:/usr:ro --volume=/opt:/opt:ro \
            --env=PATH --env=HOME=/root bare python3 /opt/guest/play.py
}

# shellcheck disable=SC2154
for host in $(echo "$hosts" | tr , ' '); do
    echo "host $host"
    $host
done
busybox poweroff -f
