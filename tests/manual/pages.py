"""Runs a page's blocks of code in order, in the current folder: `python pages.py PAGE`.

A block after `<!-- not run: REASON -->` is passed over. One that starts with `# NAME.py` is saved
under that name.
"""

import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "docs/*.md", "models/*/README.md")
    for path in ROOT.glob(pattern)
)
# A server runs beside the rest of its block, and a followed folder is left once it is empty.
_SHELL = """
set -euo pipefail
trap 'kill ${server:-} 2>/dev/null || true; wait' EXIT
curl() { command curl --silent --show-error --fail-with-body --noproxy '*' "$@"; }
zoo() {
  if [ "$1" = serve ]; then
    exec 3< <(exec zoo "$@")
    server=$!
    read -r -u 3
  elif [[ " $* " == *" --follow "* ]]; then
    command zoo "$@" --settle_seconds=0 --idle_seconds=0
  else
    command zoo "$@"
  fi
}
set -x
"""


def blocks(page):
    found = re.findall(
        r"(<!-- not run: .+? -->\n)?^```(\w+)\n((?s:.*?))^```$", (ROOT / page).read_text(), re.M
    )
    return [(language, code) for skipped, language, code in found if not skipped]


def _read_yaml(zoo, code):
    content = yaml.safe_load(code)
    if isinstance(content, list):
        zoo.Schema.from_dict({"features": content})
    else:
        Path("config.yaml").write_text(code)
        zoo.Schema.load("config.yaml")


def run(page):
    environment, names = dict(os.environ), {}  # Commands must hide TensorFlow's noise themselves.
    zoo = importlib.import_module("zoo")
    for language, code in blocks(page):
        if script := re.match(r"# (\w+\.py)\n", code):
            Path(script[1]).write_text(code)
        elif language == "sh":
            subprocess.run(["bash", "-c", _SHELL + code], check=True, env=environment)
        elif language == "python":
            exec(compile(code, page, "exec"), names)
        elif language == "yaml":
            _read_yaml(zoo, code)
        else:
            json.loads(code)


if __name__ == "__main__":
    run(sys.argv[1])
