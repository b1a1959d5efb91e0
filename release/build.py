#!/usr/bin/env python3
"""Builds a release: `compile` once for each platform, then `package` the binaries."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from packages import ROOT, VERSION, Packager
from platforms import (
    OLDEST_GLIBC,
    OLDEST_MACOS,
    PLATFORMS,
    Platform,
    ReleaseError,
    dotted,
    platform_of,
    require_old_glibc,
)


def compile_for(platform: Platform, profile: str) -> Path:
    if platform.os == "linux":
        if not shutil.which("cargo-zigbuild"):
            raise ReleaseError("cargo-zigbuild is missing: pip install -r release/requirements.txt")
        # Zig links against the glibc that is named, whichever this machine has.
        target = f"{platform.target}.{dotted(OLDEST_GLIBC)}"
        command = ["cargo-zigbuild", "zigbuild", "--target", target]
    elif sys.platform == "darwin":
        command = ["cargo", "build", "--target", platform.target]
    else:
        raise ReleaseError(f"{platform.target} links to Apple's frameworks: compile it on a Mac")
    command += ["--locked", "--bin", "deputize", "--profile", profile]
    command += ["--message-format", "json-render-diagnostics"]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": dotted(OLDEST_MACOS)}
    built = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, check=True)
    messages = [json.loads(line) for line in built.stdout.splitlines()]
    binary = Path(next(it["executable"] for it in messages if it.get("executable")))
    if platform.os == "linux":
        require_old_glibc(binary)
    return binary


def build_extension(out: Path) -> None:
    folder = ROOT / "editors/vscode"
    version = json.loads((folder / "package.json").read_text())["version"]
    for command in (["npm", "ci", "--no-audit", "--no-fund"], ["npm", "run", "package"]):
        subprocess.run(command, cwd=folder, stdout=sys.stderr, check=True)
    shutil.copyfile(folder / "deputize.vsix", out / f"deputize-{version}.vsix")


def by_platform(paths: list[Path]) -> dict[Platform, Path]:
    binaries: dict[Platform, Path] = {}
    for path in paths:
        platform = platform_of(path)
        if platform in binaries:
            raise ReleaseError(f"{binaries[platform]} and {path} are both for {platform.target}")
        binaries[platform] = path
    return binaries


def package(options: argparse.Namespace) -> None:
    if not re.fullmatch(r"\d+\.\d+\.\d+", VERSION):
        raise ReleaseError(f"the version {VERSION} must be three numbers, as a wheel needs")
    binaries = by_platform(options.binaries)
    for platform, binary in binaries.items():
        if platform.os == "linux" and not options.any_glibc:
            require_old_glibc(binary)
    out: Path = options.out
    out.mkdir(parents=True, exist_ok=True)
    if any(out.iterdir()):
        raise ReleaseError(f"{out} is not empty")

    packager = Packager(out, options.compression)
    archives = {}
    for platform, binary in binaries.items():
        archives[platform] = packager.archive(platform, binary)
        packager.wheel(platform, binary)
        packager.npm_binary(platform, binary)
    packager.npm_launcher(binaries)
    packager.installer(archives, options.url)
    if not options.no_extension:
        build_extension(out)
    packager.checksums()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    stages = parser.add_subparsers(dest="stage", required=True)

    stage = stages.add_parser("compile", help="compile one binary, and print its path")
    stage.add_argument("target", choices=PLATFORMS)
    stage.add_argument("--profile", default="release", help="Cargo's profile (default: release)")

    stage = stages.add_parser("package", help="write every file of a release")
    stage.add_argument("binaries", nargs="+", type=Path, help="one for each platform")
    stage.add_argument("--out", type=Path, required=True, help="a new or empty folder")
    stage.add_argument("--url", default="", help="where the files will be served, for install.sh")
    stage.add_argument("--no-extension", action="store_true", help="leave the .vsix out")
    stage.add_argument(
        "--any-glibc", action="store_true", help="take a Linux binary that needs a newer glibc"
    )
    stage.add_argument("--compression", type=int, choices=range(10), default=9, metavar="0-9")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    try:
        if options.stage == "compile":
            print(compile_for(PLATFORMS[options.target], options.profile))
        else:
            package(options)
    except (ReleaseError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
