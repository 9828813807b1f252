"""The secret scanner's speed, growth, findings in real files, and recall on generated values.

python bench/secrets_speed.py [--show] [--growth] FOLDER...
"""

import argparse
import base64
import random
import string
import time
import timeit
from collections import Counter
from pathlib import Path

from fumehood import scan
from fumehood.scan.hints import could_hold_secret

SUFFIXES = {".py", ".js", ".h", ".c", ".sh", ".pm", ".log", ".toml", ".yaml", ".yml", ".lock"}
NEAR_MATCHES = (
    "a",
    "7",
    "key=",
    "-eyJ",
    "://a:",
    'token="',
    "curl ",
    "pwd=a1b2c3 ",
    "-----BEGIN PRIVATE KEY-----\n",
)
ALPHABETS = {
    "hex": "0123456789abcdef",
    "base32": string.ascii_uppercase + "234567",
    "base36": string.ascii_lowercase + string.digits,
    "base62": string.ascii_letters + string.digits,
}
SETTINGS = (
    "API_KEY={}",
    'token = "{}"',
    '{{"client_secret":"{}"}}',
    "password: {}",
    "Authorization: Bearer {}",
)


def seconds(function, texts):
    began = time.process_time()
    for text in texts:
        function(text)
    return time.process_time() - began


def real_files(folder, show):
    paths = [p for p in sorted(folder.rglob("*")) if p.suffix in SUFFIXES and p.is_file()]
    paths = [p for p in paths if "site-packages" not in p.relative_to(folder).parts]
    texts = [path.read_text(errors="replace") for path in paths]
    size, kinds = sum(map(len, texts)) / 1e6, Counter()
    for path, text in zip(paths, texts, strict=True):
        for finding in scan.secrets(text):
            kinds[finding.kind] += 1
            if show:
                print(f"  {path.name} {finding.kind} {text[max(0, finding.start - 24) : finding.end][:70]!r}")
    fast = size / min(seconds(scan.secrets, texts) for _ in range(2))
    sample = texts[:: 1 + int(size // 5)]
    whole = sum(map(len, sample)) / 1e6 / seconds(scan.redact, sample)
    print(f"{folder}: {size:.1f} MB, secrets {fast:.0f} MB/s, redact {whole:.1f} MB/s, found {dict(kinds)}")


def recall():
    chance = random.Random(0)
    for length in (20, 32, 64):
        makers = {
            name: lambda a=a, n=length: "".join(chance.choices(a, k=n)) for name, a in ALPHABETS.items()
        }
        makers["base64"] = lambda n=length: base64.b64encode(chance.randbytes(n * 3 // 4)).decode()
        shares = {}
        for name, make in makers.items():
            cases = [(setting.format(value := make()), value) for setting in SETTINGS for _ in range(200)]
            hits = [any(value in text[f.start : f.end] for f in scan.secrets(text)) for text, value in cases]
            shares[name] = round(sum(hits) / len(hits), 3)
        print(f"recall at {length} characters: {shares}")


def growth():
    for unit in NEAR_MATCHES:
        small, large = (seconds(scan.secrets, [unit * (size // len(unit))]) for size in (10**6, 10**7))
        print(f"{unit!r:34} 1 MB {small:.3f} s, 10 MB {large:.3f} s, {large / small:.1f} times", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--show", action="store_true", help="print what was found, to judge it")
    parser.add_argument("--growth", action="store_true", help="time 1 MB and 10 MB of near-matches")
    options = parser.parse_args()
    for folder in options.folders:
        real_files(folder, options.show)
    recall()
    for command in ("true", "ls -l src"):
        took = min(timeit.repeat(lambda text=command: could_hold_secret(text), number=1000, repeat=20))
        print(f"could_hold_secret({command!r}): {took * 1000:.2f} us")
    if options.growth:
        growth()


if __name__ == "__main__":
    main()
