"""Makes the values for the compression rows from public packages, in the folder that it is given.

Each file holds values in a random order, each after its length in four bytes. The sources are:

- Debian's package index, by the Debian Project, as `apt-cache` has it;
- Debian's `python3.11-doc`, by the Python Software Foundation, under the PSF License;
- npm's `@octokit/webhooks-examples`, by the Octokit contributors, under the MIT License.
"""

import json
import pickle
import random
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

SUMMARY_FIELDS = ["Package", "Version", "Architecture", "Maintainer", "Section", "Size"]
SECTION_BYTES = range(200, 20_000)


def run(command: str, folder: Path) -> bytes:
    return subprocess.run(command.split(), cwd=folder, check=True, stdout=subprocess.PIPE).stdout


def index_entries(scratch: Path) -> list[dict[str, str]]:
    stanzas = run("apt-cache dumpavail", scratch).decode().strip().split("\n\n")
    return [dict(re.findall(r"^(\S+): (.*)$", stanza, re.MULTILINE)) for stanza in stanzas]


def html_sections(scratch: Path) -> list[bytes]:
    run("apt-get download -qq python3.11-doc", scratch)
    [package] = scratch.glob("*.deb")
    run(f"dpkg-deb --extract {package.name} doc", scratch)
    pages = [page.read_bytes() for page in sorted(scratch.glob("doc/**/*.html"))]
    parts = (part for page in pages for part in re.split(rb'(?=<section|<dl class="py)', page))
    return [part for part in parts if len(part) in SECTION_BYTES]


def webhook_payloads(scratch: Path) -> list[object]:
    name = run("npm pack --silent @octokit/webhooks-examples@7.6.1", scratch).decode().strip()
    with tarfile.open(scratch / name) as package:
        index = package.extractfile("package/api.github.com/index.json")
        assert index is not None
        return [example for event in json.load(index) for example in event["examples"]]


def as_json(documents: list[object]) -> list[bytes]:
    return [json.dumps(document).encode() for document in documents]


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        entries = index_entries(scratch)
        sets = {
            "summaries": as_json([{it: e.get(it) for it in SUMMARY_FIELDS} for e in entries]),
            "entries": as_json([*entries]),
            "pickles": [pickle.dumps(entry) for entry in entries],
            "html": html_sections(scratch),
            "webhooks": as_json(webhook_payloads(scratch)),
        }
    folder.mkdir(parents=True, exist_ok=True)
    for title, values in sets.items():
        assert len(values) > 100, f"too few {title}; `apt-get update` may help"
        random.Random(title).shuffle(values)
        (folder / title).write_bytes(b"".join(len(it).to_bytes(4, "big") + it for it in values))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
