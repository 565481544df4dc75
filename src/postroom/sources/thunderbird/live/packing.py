"""An add-on's sources and a pairing, packed as an .xpi file."""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

from postroom.sources.thunderbird.live.pairing import ADDON_IDS, Pairing
from postroom.version import __version__

_OLDEST_THUNDERBIRD = "128.0"
_LOOPBACK = "http://127.0.0.1/*"


def sources_of(addon: str) -> dict[str, bytes]:
    """Its own files and the shared ones, by their names in the archive."""
    package = Path(__file__).resolve().parents[3]
    in_wheel = package / "addon"
    root = in_wheel if in_wheel.is_dir() else package.parents[1] / "addon"
    return {
        path.relative_to(base).as_posix(): path.read_bytes()
        for base, folder in ((root / addon, root / addon), (root, root / "shared"))
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not path.name.startswith(".")
    }


def build_of(addon: str) -> str:
    """Changes when the add-on does, and not with every release of postroom."""
    digest = hashlib.sha256()
    for name, data in sources_of(addon).items():
        digest.update(f"{name} {len(data)} ".encode() + data)
    return digest.hexdigest()[:12]


def pack(addon: str, pairing: Pairing, extra: Mapping[str, bytes] | None = None) -> bytes:
    """The archive holds the secret. `extra` adds files to it, or replaces some."""
    files = {**sources_of(addon), **(extra or {})}
    agreed = {
        "secret": pairing.secret,
        "ports": list(pairing.ports(addon)),
        "build": build_of(addon),
        "ids": ADDON_IDS,
    }
    files["pairing.js"] = f"export default {json.dumps(agreed)};\n".encode()
    files["manifest.json"] = _manifest(addon, files)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


def _manifest(addon: str, files: Mapping[str, bytes]) -> bytes:
    manifest = json.loads(files["manifest.json"])
    own = manifest.get("background", {}).get("scripts", [])
    calls = sorted(name for name in files if re.fullmatch(r"calls/[^/]+\.js", name))
    manifest["background"] = {
        "type": "module",
        "scripts": ["shared/calls.js", *own, *calls, "shared/start.js"],
    }
    manifest["version"] = ".".join(re.findall(r"\d+", __version__)[:3])
    manifest["permissions"] = [*manifest.get("permissions", []), _LOOPBACK]
    manifest.setdefault("browser_specific_settings", {}).setdefault("gecko", {}).update(
        id=ADDON_IDS[addon], strict_min_version=_OLDEST_THUNDERBIRD
    )
    return json.dumps(manifest, indent=2).encode()
