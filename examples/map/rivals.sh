#!/bin/sh
# Three implementations of one change, each on its own branch and held to the same tests.
set -u
[ $# -ge 2 ] || { echo "usage: $0 CHANGE TEST-COMMAND [FLAG...]" >&2; exit 2; }
change=$1 tests=$2
shift 2

printf '%s\n' 'smallest diff' 'fastest at run time' 'easiest to read' |
  deputize map --agent general-purpose --items - --out ../rivals.jsonl \
    --isolation worktree --check "$tests" \
    -p "$change

Others are making the same change in other ways. Your aim: {item}. Report what that cost." "$@"
status=$?
[ $status -ne 2 ] || exit 2
deputize worktrees list
exit $status
