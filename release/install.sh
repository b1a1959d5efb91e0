#!/bin/sh
# Installs deputize for this machine, if the archive has the checksum that is written below.
set -eu

version='' # Filled in.
from='' # Filled in.
checksums='' # Filled in.

usage='usage: install.sh [--from URL] [--to FOLDER]
  --from  where the files of the release are served
  --to    where the program goes (default: ~/.local/bin)'

fail() {
  printf 'error: %s\n' "$1" >&2
  exit "${2:-1}"
}

this_target() {
  case "$(uname -s) $(uname -m)" in
    'Linux x86_64') echo x86_64-unknown-linux-gnu ;;
    'Linux aarch64' | 'Linux arm64') echo aarch64-unknown-linux-gnu ;;
    'Darwin x86_64') echo x86_64-apple-darwin ;;
    'Darwin arm64') echo aarch64-apple-darwin ;;
    *) uname -sm ;;
  esac
}

sha256() {
  if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -d ' ' -f 1
}

main() {
  to=
  while [ $# -gt 0 ]; do
    case $1 in
      --from) from=${2:?--from needs a URL} ;;
      --to) to=${2:?--to needs a folder} ;;
      -h | --help) echo "$usage" && return ;;
      *) fail "unknown argument $1. $usage" 2 ;;
    esac
    shift 2
  done
  to=${to:-$HOME/.local/bin}
  case $to in /*) ;; *) to=$PWD/$to ;; esac
  [ -n "$version" ] || fail 'this is the template: use the install.sh of a release' 2
  [ -n "$from" ] || fail 'say where the release is served, with --from URL' 2
  [ ! -d "$to/deputize" ] || fail "$to/deputize is a folder"

  target=$(this_target)
  expected=$(echo "$checksums" | awk -v target="$target" '$1 == target { print $2 }')
  [ -n "$expected" ] || fail "this release has no build for $target"

  work=$(mktemp -d)
  staged=
  trap 'rm -rf "$work" ${staged:+"$staged"}' EXIT
  trap 'exit 130' HUP INT TERM

  name=deputize-$version-$target
  url=${from%/}/$name.tar.gz
  curl --fail --silent --show-error --location --globoff --output "$work/archive" --url "$url" ||
    fail "cannot download $url"
  actual=$(sha256 <"$work/archive")
  [ "$actual" = "$expected" ] ||
    fail "$url has the checksum $actual, and not $expected. Nothing was installed"
  tar -xzf "$work/archive" -C "$work"

  # A rename replaces the old program at once, even while it runs.
  mkdir -p "$to"
  staged=$(mktemp "$to/.deputize.XXXXXX")
  cp "$work/$name/deputize" "$staged"
  chmod 755 "$staged"
  "$staged" --version >/dev/null || fail 'the program does not run here. Nothing was installed'
  mv -f "$staged" "$to/deputize"

  printf 'Installed deputize %s in %s\n' "$version" "$to"
  case :$PATH: in
    *:"$to":*) ;;
    *) echo 'Add that folder to your PATH.' ;;
  esac
}

# Last, so that a script whose download was cut short does nothing.
main "$@"
