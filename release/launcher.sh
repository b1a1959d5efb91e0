#!/bin/sh
# The npm package's command. It finds the binary's package as Node.js would, and becomes that
# binary, so no process stands between the caller and its signals or exit code.

find_binary() {
  case $(uname -sm) in
    'Linux x86_64') platforms=linux-x64 ;;
    'Linux aarch64' | 'Linux arm64') platforms=linux-arm64 ;;
    # Under Rosetta, npm and this shell can disagree on the processor.
    'Darwin arm64') platforms='darwin-arm64 darwin-x64' ;;
    'Darwin x86_64') platforms='darwin-x64 darwin-arm64' ;;
    *) echo "error: deputize has no build for $(uname -sm)" >&2 && return 1 ;;
  esac

  script=$0
  while [ -L "$script" ]; do
    link=$(readlink -- "$script")
    case $link in
      /*) script=$link ;;
      *) script=$(dirname -- "$script")/$link ;;
    esac
  done

  folder=$(CDPATH='' cd -P -- "$(dirname -- "$script")" && pwd)
  while [ -n "$folder" ]; do
    folder=${folder%/*}
    for platform in $platforms; do
      binary=$folder/node_modules/deputize-$platform/bin/deputize
      if [ -x "$binary" ]; then printf '%s\n' "$binary" && return; fi
    done
  done

  echo "error: the package deputize-${platforms%% *} is missing." \
    'Install deputize again, with its optional dependencies.' >&2
  return 1
}

deputize_binary=$(find_binary) && exec "$deputize_binary" "$@"
