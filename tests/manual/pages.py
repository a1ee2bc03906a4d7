"""Runs a page's blocks of code in order, in the current folder: `python pages.py PAGE`.

A block after `<!-- not run: REASON -->` is passed over. One that starts with `# NAME.py` is saved
under that name. Only the README's commands each start a process of their own; see warm.py.
"""

import importlib
import json
import os
import re
import subprocess
import sys
import time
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
  elif [ "$1" = launch ] || [ "$PAGE" = README.md ]; then
    command zoo "$@"
  elif [[ " $* " == *" --follow "* ]]; then
    python -S "$WARM" .warm "$@" --settle_seconds=0 --idle_seconds=0
  else
    python -S "$WARM" .warm "$@"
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
    environment |= {"PAGE": page, "WARM": str(Path(__file__).with_name("warm.py"))}
    zoo = importlib.import_module("zoo")
    if page != "README.md" and any(language == "sh" for language, _ in blocks(page)):
        subprocess.Popen([sys.executable, environment["WARM"], ".warm"], env=environment)
        while not Path(".warm").exists():  # The test ends it, with all else that the page started.
            time.sleep(0.01)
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
