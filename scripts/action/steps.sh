#!/usr/bin/env bash
# The steps of action.yml. Only a failed install or a mistyped input fails the job.
set -euo pipefail

# What `start` leaves for `finish` is kept here. The runner empties it after each job.
home=$RUNNER_TEMP/snapcache
snapcache=$home/venv/bin/snapcache
archive=$home/records.snapcache

warn() { echo "::warning title=snapcache::$1"; }

fail() {
    echo "::error title=snapcache::$1"
    exit 1
}

# put FILE NAME VALUE. The runner's form for many lines keeps a value from setting other names.
put() {
    local end
    end=end-$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
    printf '%s<<%s\n%s\n%s\n' "$2" "$end" "$3" "$end" >>"$1"
}

# switch NAME VALUE sets `choice`.
switch() {
    choice=${2,,}
    choice=${choice:-auto}
    [[ $choice =~ ^(auto|true|false)$ ]] || fail "the input $1 must be auto, true or false"
}

step_install() {
    [[ ${INPUT_STEP,,} == start ]] || fail "the input step must be start or finish"
    if [[ ! -x $snapcache ]]; then
        "$INPUT_PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
            fail "snapcache needs Python 3.11 or later; add actions/setup-python, or set the input python"
        "$INPUT_PYTHON" -m venv "$home/venv"
        "$home/venv/bin/python" -I -m pip install --quiet --disable-pip-version-check \
            "${GITHUB_ACTION_PATH}[team]"
    fi
    # The environment's own folder would put its python and pip before the project's.
    mkdir -p "$home/bin"
    ln -sf "$snapcache" "$home/bin/snapcache"
    echo "$home/bin" >>"$GITHUB_PATH"
    date +%s.%N >"$home/started"
}

step_namespaces() {
    local setting=kernel.apparmor_restrict_unprivileged_userns
    switch namespaces "$INPUT_NAMESPACES"
    [[ $choice != false && $(sysctl -n "$setting" 2>/dev/null) == 1 ]] || return 0
    # The change outlasts the job, and only GitHub's own machines are thrown away after it.
    if [[ $choice == auto && ${RUNNER_ENVIRONMENT:-} != github-hosted ]]; then
        echo "This runner restricts user namespaces, so forks are copies. See the input namespaces."
    elif ! sudo -n sysctl -q -w "$setting=0"; then
        warn "user namespaces could not be allowed, so forks are copies"
    fi
}

step_choose() {
    switch write "$INPUT_WRITE"
    rm -f "$home/key"
    if [[ -n ${INPUT_REMOTE:-${SNAPCACHE_REMOTE:-}} ]]; then use_remote; else use_github; fi
}

use_remote() {
    if [[ $choice == auto ]]; then
        # pull_request_target and the like also run as the default branch, at a stranger's word.
        case $GITHUB_EVENT_NAME:$GITHUB_REF in
        push:"refs/heads/$DEFAULT_BRANCH" | workflow_dispatch:"refs/heads/$DEFAULT_BRANCH" | schedule:*)
            choice=${SNAPCACHE_REMOTE_WRITE:-true}
            ;;
        *) choice=${SNAPCACHE_REMOTE_WRITE:-false} ;;
        esac
    fi
    put "$GITHUB_ENV" SNAPCACHE_REMOTE_WRITE "$choice"
    [[ -z $INPUT_REMOTE ]] || put "$GITHUB_ENV" SNAPCACHE_REMOTE "$INPUT_REMOTE"
    [[ -z $INPUT_TOKEN ]] || put "$GITHUB_ENV" SNAPCACHE_REMOTE_TOKEN "$INPUT_TOKEN"
    [[ -z $INPUT_SIGNING_KEY ]] || put "$GITHUB_ENV" SNAPCACHE_SIGNING_KEY "$INPUT_SIGNING_KEY"
}

use_github() {
    local job prefix key
    # A runner's lasting cache may hold other repositories' records, which must not be exported.
    put "$GITHUB_ENV" SNAPCACHE_DIR "$home/store"
    SNAPCACHE_DIR=$home/store "$snapcache" gc --dry-run --max-size "$INPUT_MAX_SIZE" >/dev/null ||
        fail "the input max-size must be a size, such as 2GiB, and snapcache.toml must be valid"
    job=$(printf '%s\n' "$GITHUB_WORKFLOW" "$GITHUB_JOB" "$JOB_INDEX" | sha256sum | cut -c1-16)
    prefix=snapcache-$RUNNER_OS-$RUNNER_ARCH-$job-
    key=$prefix$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT
    put "$GITHUB_OUTPUT" archive "$archive"
    put "$GITHUB_OUTPUT" prefix "$prefix"
    put "$GITHUB_OUTPUT" key "$key"
    # After these events, GitHub keeps what a job saves from all but its own branch and its offshoots.
    case $choice:$GITHUB_EVENT_NAME in
    true:* | auto:push | auto:pull_request | auto:merge_group | auto:workflow_dispatch | auto:schedule)
        printf %s "$key" >"$home/key"
        printf %s "$INPUT_MAX_SIZE" >"$home/max-size"
        ;;
    esac
}

step_import() {
    [[ -f $archive ]] || return 0
    "$snapcache" import "$archive" || warn "GitHub's cache could not be imported, so this job starts cold"
    rm -f "$archive"
}

step_summary() {
    if [[ ! -f $home/started ]]; then
        warn "there is nothing to finish, since the step start has not run in this job"
    elif ! "$snapcache" log --all --json --limit 20000 |
        "$home/venv/bin/python" -I "$GITHUB_ACTION_PATH/scripts/action/summary.py" "$(<"$home/started")"; then
        warn "the summary could not be written"
    fi
}

# GitHub's cache can be read by any pull request, so it gets an export, which holds no secret.
step_export() {
    [[ -f $home/key ]] || return 0
    if "$snapcache" gc --max-size "$(<"$home/max-size")" && "$snapcache" export --all-records -o "$archive"; then
        put "$GITHUB_OUTPUT" archive "$archive"
        put "$GITHUB_OUTPUT" key "$(<"$home/key")"
    else
        warn "the records could not be exported, so GitHub's cache stays as it was"
    fi
}

"step_$1"
