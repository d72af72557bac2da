"""Takes bundles apart, and forges them."""

import hashlib
import io
import json
import zipfile


def files_in(content):
    with zipfile.ZipFile(io.BytesIO(content)) as zip:
        return {name: zip.read(name) for name in zip.namelist()}


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", compression) as zip:
        for name, each in files.items():
            zip.writestr(name, each)
    return content.getvalue()


def forged(content, changes, **manifest):
    """A careful forger also puts the manifest's hashes right."""
    files = files_in(content) | changes
    hashes = {name: hashlib.sha256(each).hexdigest() for name, each in files.items() if name != "manifest.json"}
    return zipped(
        files | {"manifest.json": json.dumps(json.loads(files["manifest.json"]) | {"files": hashes} | manifest)}
    )
