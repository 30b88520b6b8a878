"""Makes a wheel whose one file is the rankshim binary, which pip copies to bin/.

It holds no torchrun: pip would overwrite PyTorch's, and delete it on uninstalling.

scripts/release brings a binary of its own, through these variables:

    RANKSHIM_WHEEL_BINARY     the file to pack, in place of a build
    RANKSHIM_WHEEL_PLATFORM   where that file runs, such as manylinux_2_28_aarch64
    RANKSHIM_WHEEL_VERSION    in place of the git tag
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent.parent
NO_NVML = "there is no C compiler, so this build has no NVML and knows GPUs only from CUDA_VISIBLE_DEVICES"
CURE = "install gcc, load its module or set CC, and install again; or set CGO_ENABLED=0 to do without NVML"


def describe() -> str:
    """Returns the version. Hatchling normalises it, and takes an sdist's from PKG-INFO."""
    if given := os.environ.get("RANKSHIM_WHEEL_VERSION"):
        return given.replace("~", "")
    # With --git-dir, a copy inside another repository does not take that one's tags.
    git = ["git", "--git-dir=.git", "describe", "--tags", "--match=v[0-9]*", "--always", "--abbrev=12", "--dirty"]
    try:
        text = subprocess.check_output(git, cwd=ROOT, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return "0.0.0+unknown"
    # v1.2.0-rc1-3-gabc becomes 1.2.0rc1+3.gabc.
    if tag := re.fullmatch(r"v(\d+(?:\.\d+)*(?:-?(?:alpha|beta|rc)\.?\d+)?)(?:-(\d+-g\w+(?:-dirty)?|dirty))?", text):
        return f"{tag[1]}+{tag[2]}" if tag[2] else tag[1]
    # A bare commit, or a tag that Python has no spelling for.
    return "0.0.0+" + ".".join(re.findall("[0-9A-Za-z]+", text if text.startswith("v") else "g" + text))


def build(binary: Path, version: str) -> None:
    # The user's settings may be for another Go or another machine. GOFLAGS needs a value to hide `go env -w`'s.
    env = {name: value for name, value in os.environ.items() if name not in ("GOROOT", "GOOS", "GOARCH")}
    env.update(GOFLAGS="-mod=readonly", GOWORK="off")

    # Go turns cgo off by itself, and says nothing, when it finds no compiler.
    cgo = subprocess.check_output(["go", "env", "CGO_ENABLED"], cwd=ROOT, env=env, text=True).strip() == "1"
    if not cgo and env.get("CGO_ENABLED") != "0":
        if Path("/dev/nvidiactl").exists():  # pip shows a build's output only if it fails
            sys.exit(f"rankshim: this machine has NVIDIA's driver, but {NO_NVML}\n  {CURE}")
        print(f"rankshim: {NO_NVML}\n  {CURE}", file=sys.stderr)

    # NVML's symbols can be found only after the library is loaded, hence -z lazy.
    flags = f"-s -w -X main.version={version} -extldflags=-Wl,-z,lazy"
    go = ["go", "build", "-trimpath", "-buildvcs=false", "-ldflags", flags, "-o", str(binary), "./cmd/rankshim"]
    if subprocess.call(go, cwd=ROOT, env=env) != 0:
        sys.exit("rankshim: go build failed; it needs a Go module proxy, and a working C compiler unless CGO_ENABLED=0")


class Hook(BuildHookInterface):  # type: ignore[misc]  # mypy runs without hatchling
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.stage = tempfile.TemporaryDirectory()  # the checkout may be read-only
        if given := os.environ.get("RANKSHIM_WHEEL_BINARY"):
            binary, platform = Path(given), os.environ["RANKSHIM_WHEEL_PLATFORM"]
        else:
            # Not manylinux: the binary needs this machine's glibc.
            binary, platform = Path(self.stage.name, "rankshim"), re.sub("[-.]", "_", sysconfig.get_platform())
            build(binary, self.metadata.version)
        build_data["shared_scripts"][str(binary)] = "rankshim"
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.stage.cleanup()
