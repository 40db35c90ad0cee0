"""A Wine on which DirectML really computes, with no GPU: Wine 10 and Mesa's lavapipe.

    venv = wine.Venv(tmp_path / "venv", directml.computing_wine).install("uort-pack-dml")

Both come from Debian 13, and are unpacked into the user's cache folder. Nothing is installed: each
command sees that folder as /usr, in a mount namespace of its own, and every other path as it is.
"""

import functools
import os
import re
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

from tests.support import wheels, wine

_HOME = wheels.CACHE / "directml-1"
_USR = _HOME / "root/usr"
_DLLS = _USR / "lib/x86_64-linux-gnu/wine/x86_64-windows"
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# Wine's own dependencies are mostly for sound and video, so it is taken without them.
_WINE = ("libwine", "wine64")
_LIBRARIES = ("mesa-vulkan-drivers", "libfontconfig1", "libunwind8", "libz-mingw-w64")


@functools.cache
def computing_wine():
    """That Wine, running."""
    wine.require("apt-get", "dpkg-deb", "unshare", "objdump")
    if not os.path.exists(_KEYRING):
        wine.give_up("fetching Wine 10 needs the package debian-archive-keyring")
    as_root = ("--map-root-user",) if os.geteuid() else ()
    script = 'mount --bind "$0" /usr && exec /usr/lib/wine/wine64 "$@"'
    command = ("unshare", "--mount", *as_root, "sh", "-c", script, str(_USR))
    variables = wine.VARIABLES | {
        "WINEPREFIX": str(_HOME / "prefix"),
        "WINESERVER": "/usr/lib/wine/wineserver64",
        "WINE_D3D_CONFIG": "renderer=vulkan",
        "VK_DRIVER_FILES": "/usr/share/vulkan/icd.d/lvp_icd.json",
        "MESA_SHADER_CACHE_DIR": str(_HOME / "shaders"),
        "VKD3D_DEBUG": "none",
        "VKD3D_SHADER_DEBUG": "none",
    }
    with wine.unless_done(_HOME / "ready") as wanted:
        if wanted:
            shutil.rmtree(_HOME / "prefix", ignore_errors=True)
            _unpack(_download(_HOME / "apt"))
            _patch(_DLLS / "wined3d.dll")
            _do_without_a_screen(_DLLS.with_name("x86_64-unix") / "win32u.so")
            no_screen = ("add", r"HKCU\Software\Wine\Drivers", "/v", "Graphics", "/d", "null", "/f")
            wheels.call(*command, "reg", *no_screen, env=os.environ | variables, timeout=90)
            wheels.call(*command, "wineboot", "--shutdown", env=os.environ | variables)
    return wine.Wine(command, variables).keep_running()


def _download(folder):
    """The packages' files, from this machine's Debian mirror. Its own apt state is not touched."""
    for part in ("lists", "archives"):
        (folder / part / "partial").mkdir(parents=True, exist_ok=True)
    debian = ("--format=$(REPO_URI)", "Origin: Debian", "Label: Debian")
    known = wheels.call("apt-get", "indextargets", *debian).stdout.split()
    mirror = next(iter(known), "http://deb.debian.org/debian")
    source = f"deb [signed-by={_KEYRING} target=Packages] {mirror} trixie main\n"
    (folder / "sources.list").write_text(source)
    settings = {
        "Etc::SourceList": folder / "sources.list",
        "Etc::SourceParts": os.devnull,
        "State::Lists": folder / "lists",
        "State::status": os.devnull,
        "Cache": folder,
    }
    apt = ("apt-get", "--yes", *(f"-oDir::{name}={value}" for name, value in settings.items()))
    wheels.call(*apt, "update", "--error-on=any")
    only_fetch = ("--download-only", "--no-install-recommends", "-oDebug::NoLocking=1")
    wheels.call(*apt, "install", *only_fetch, *_LIBRARIES)
    wheels.call(*apt, "download", *_WINE, cwd=folder / "archives")
    return sorted(folder.glob("archives/*.deb"), key=lambda file: -file.stat().st_size)


def _unpack(packages):
    _USR.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda file: wheels.call("dpkg-deb", "-x", file, _USR.parent), packages))
    shutil.rmtree(_HOME / "apt")
    # Installing Wine would do this: it takes a library for its own by a mark after the header.
    zlib = bytearray((_USR / "x86_64-w64-mingw32/lib/zlib1.dll").read_bytes())
    zlib[64:96] = b"Wine builtin DLL".ljust(32, b"\0")
    (_DLLS / "zlib1.dll").write_bytes(zlib)


def _patch(library):
    """Give Wine's Direct3D 12 the two things that DirectML needs and Debian's build leaves out."""
    code = bytearray(library.read_bytes())

    def begin(function, instructions):
        listing = wheels.call("objdump", "-F", f"--disassemble={function}", library).stdout
        start = int(re.search(rf"<{function}> \(File Offset: (\w+)\):", listing)[1], 16)
        code[start : start + len(instructions)] = instructions

    succeed = bytes.fromhex("31c0 c3")  # xor eax, eax; ret
    # It must be able to say that the device has no metacommands: and dword [rdx], 0.
    begin("d3d12_device_EnumerateMetaCommands", bytes.fromhex("832200") + succeed)

    # Its compiler for DXIL shaders is built in, but refused in one place and never chosen in two.
    begin("vkd3d_shader_validate_compile_info", succeed)
    choices = list(re.finditer(rb"\x3d(SHDR)\x0f\x84(....)(\x3dSHEX)", code, re.DOTALL))
    assert len(choices) == 2, f"{library} is not the build that this patch is for"
    for choice in choices:
        # One comparison can take both old tags by their first half, which frees the other.
        code[slice(*choice.span(1))] = b"DXIL"
        code[slice(*choice.span(3))] = bytes.fromhex("90 663d") + b"SH"  # nop; cmp ax, "SH"
        # The type was stored as a constant 1. Compute it from the tag: 'S' & 5 is 1, 'D' & 5 is 4.
        store = choice.end(2) + struct.unpack("<i", choice[2])[0]
        assert code[store : store + 3] == bytes.fromhex("c78424"), "not `mov [rsp + n], constant`"
        slot = code[store + 3 : store + 7]
        code[store : store + 11] = bytes.fromhex("90 83e005 898424") + slot  # and eax, 5; mov
    library.write_bytes(code)


def _do_without_a_screen(library):
    """With no display driver, Wine asks Vulkan for a made-up extension. Name the real one."""
    made_up, real = b"VK_WINE_nulldrv_surface", b"VK_EXT_headless_surface"
    library.write_bytes(library.read_bytes().replace(made_up, real))
