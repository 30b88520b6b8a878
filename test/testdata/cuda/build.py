"""build.py FOLDER: builds the stand-in for the PyTorch and NCCL that this Python has.

One library plays all of NVIDIA's but NCCL and NVML. What the C files do not define does nothing, and succeeds.
"""

from __future__ import annotations

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

PACKAGES = Path(sysconfig.get_path("purelib"))
NCCL = PACKAGES / "nvidia/nccl/lib/libnccl.so.2"
TORCH = [path for path in (PACKAGES / "torch/lib").glob("*.so") if "linalg" not in path.name]
STAND_IN = "libcuda.so.1"

NVIDIA_LIBRARY = r"lib(?:cu|nv)[\w.]+"
# Most imports name their library, as in cudaMalloc@libcudart.so.13. These do not.
UNVERSIONED_IMPORT = r"cu[A-Z]\w+|cusparseLt\w+|nvshmem\w+"
# NCCL's copy of the runtime, and the function that gives work to its proxy thread. No kernel
# would finish that work, so the thread would spin for ever.
REDIRECTED = r"cuda[A-Z]\w+|_Z\d+ncclProxySaveOp\w+"


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def stubs(imports: str) -> str:
    """Returns a weak function for each of NVIDIA's that PyTorch imports."""
    names = re.findall(rf" (\w+)@+{NVIDIA_LIBRARY}$", imports, re.MULTILINE)
    names += re.findall(rf" ({UNVERSIONED_IMPORT})(?:@.*)?$", imports, re.MULTILINE)
    aliases = [f'int {name}(void) __attribute__((weak, alias("succeed")));\n' for name in sorted(set(names))]
    return "int succeed(void) { return 0; }\n" + "".join(aliases)


def versions(imports: str) -> str:
    """Returns a linker script with the symbol versions that the loader will look for."""
    names = re.findall(rf"@({NVIDIA_LIBRARY}|NVSHMEM\w*)$", imports, re.MULTILINE)
    return "".join(f"{name} {{}};\n" for name in sorted(set(names)))


def redirections() -> str:
    """Returns the rows of redirect.c's table. The functions are private, so only the symbol table has them."""
    found = re.findall(rf"^(\w+) [tTW] ({REDIRECTED})$", output("nm", "--no-sort", NCCL), re.MULTILINE)
    return "".join(f'{{"{name}", 0x{offset}}},\n' for offset, name in found)


def main() -> None:
    folder = Path(sys.argv[1])
    imports = output("nm", "--dynamic", "--undefined-only", *TORCH)
    (folder / "stubs.c").write_text(stubs(imports))
    (folder / "versions.map").write_text(versions(imports))
    (folder / "redirections.inc").write_text(redirections())

    includes = [f"-I{path}" for path in (folder, PACKAGES / "nvidia/cu13/include", PACKAGES / "nvidia/nccl/include")]
    flags = ["-Wall", "-shared", "-fPIC", "-pthread", "-D_GNU_SOURCE", f'-DNCCL_PATH="{NCCL}"', *includes]
    linking = [f"-Wl,-soname,{STAND_IN}", f"-Wl,--version-script={folder}/versions.map"]
    output("gcc", *flags, *linking, "-o", folder / STAND_IN, *Path(__file__).parent.glob("*.c"), folder / "stubs.c")

    needed = re.findall(rf"\(NEEDED\).*\[({NVIDIA_LIBRARY})\]", output("readelf", "--dynamic", *TORCH))
    for name in set(needed) - {STAND_IN}:
        (folder / name).symlink_to(STAND_IN)


main()
