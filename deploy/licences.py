#!/usr/bin/env python3
"""Prints the licence of everything that is compiled into the two programs."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from zipfile import ZipFile

LICENCE_FILE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], text=True)


def licences_in(folder: Path) -> list[str]:
    files = sorted(path for path in folder.iterdir() if path.is_file() and LICENCE_FILE.match(path.name))
    texts = [path.read_text(errors="replace") for path in files]
    # Swagger UI comes as an archive inside a crate.
    for archive in map(ZipFile, folder.glob("res/*.zip")):
        names = [name for name in archive.namelist() if re.fullmatch(r"[^/]+/(LICENSE|NOTICE)", name)]
        texts += [archive.read(name).decode() for name in names]
    return texts


def main() -> None:
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()
    packages = json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={host}"))["packages"]
    used = set(re.findall(r"(?m)^(\S+) v(\S+)", cargo("tree", "--edges=no-dev", "--prefix=none")))
    users: dict[str, list[str]] = defaultdict(list)
    users[Path("server/dashboard/vendor/xterm-LICENSE.txt").read_text().strip()].append("xterm.js")
    for package in packages:
        if package["source"] and (package["name"], package["version"]) in used:
            stated = f"Its manifest gives the licence as {package['license']}."
            for text in licences_in(Path(package["manifest_path"]).parent) or [stated]:
                users[text.strip()].append(f"{package['name']} {package['version']}")
    for text, names in users.items():
        print("=" * 79, ", ".join(names), "", text, "", sep="\n")


main()
