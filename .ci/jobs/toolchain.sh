# shellcheck shell=bash
# Sourced. `use_toolchain NAME PACKAGE` puts zig and conda-forge's Rust on the PATH, with one more
# of that Rust's packages. It needs micromamba and no rustup.

use_toolchain() {
  local version=1.96.0 tools=${CARGO_TARGET_DIR:-$PWD/target}/toolchain-$1
  if [ ! -x "$tools/rust/bin/cargo" ]; then
    # Its dependencies are a second C compiler, which is not needed.
    micromamba create -y -q -p "$tools/rust" -c conda-forge --no-deps \
      "rust=$version" "rust-std-x86_64-unknown-linux-gnu=$version" "$2=$version"
  fi
  python3 -m venv "$tools/zig"
  "$tools/zig/bin/pip" install --quiet --requirement release/requirements.txt
  export PATH=$tools/rust/bin:$tools/zig/bin:$PATH
}
