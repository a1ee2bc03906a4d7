"""The names, arguments, flags and routes that users may rely on, and the manual's use of them."""

import os
import re
import subprocess
import sys

import pytest

from tests import public_api
from tests.manual.pages import PAGES, ROOT
from zoo.cli.help import SECTIONS

OTHER_PROGRAMS_FLAGS = {"help", "logdir", "kill", "model_name", "model_base_path"}
OTHER_PROGRAMS_FLAGS |= {"parts", "seeds", "sentences"}  # Of the benchmarks.


def test_the_public_api_is_the_stored_one():
    """Add to the stored list on purpose. What stands in it may never go or change its meaning."""
    assert public_api.listing() == (ROOT / "tests/public_api.txt").read_text().splitlines()


def test_the_reference_has_every_public_name():
    """As code that names it, and not as a word in a sentence or as another name's argument."""
    spans = re.findall(r"`([\w.]+)[^`]*`", (ROOT / "docs/api.md").read_text())
    words = {word for span in spans for word in span.split(".")}
    names = {line.partition("(")[0].rpartition(".")[2] for line in public_api.python_names()}
    assert {name for name in names if name.isidentifier()} - words == {"__getitem__"}


def test_the_manual_names_only_flags_that_exist():
    known = {flag for _, flags in public_api.commands() for flag in flags} | OTHER_PROGRAMS_FLAGS
    for page in set(PAGES) - {"docs/coming-from.md", "docs/benchmarks.md"}:
        assert set(re.findall(r"(?<![\w-])--([a-z]\w*)", (ROOT / page).read_text())) <= known, page


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.+)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in titles]


@pytest.mark.parametrize("imports", ["keras, zoo", "zoo, keras"])
@pytest.mark.slow
def test_it_lives_beside_keras_3(imports):
    program = f"""
import {imports}, numpy as np, tensorflow as tf
frame = zoo.generated.click_log(3000).drop(columns="chance")
ours = zoo.models.DeepCTR(zoo.Schema.infer(frame, "click"), hidden_units=[4])
ours.fit(frame, verbose=0)
theirs = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
theirs.compile(keras.optimizers.Adam(0.1), "mse")
scores = ours.predict(frame)
theirs.fit(scores, 2 * scores, verbose=0)
assert keras.__version__.startswith("3.") and tf.keras.Model is keras.Model
assert theirs.evaluate(scores, 2 * scores, verbose=0) < 0.01
np.testing.assert_array_equal(ours.predict(frame), scores)
"""
    environment = {name: one for name, one in os.environ.items() if not name.startswith("TF_")}
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0 and "HashTable" not in done.stderr, done.stderr


def test_help_opens_with_what_everyone_needs_and_groups_flags_that_exist(cli):
    text = cli("deepctr train --help").out
    assert re.findall(r"^  --(\w+)", text, re.M)[:3] == ["train", "model_dir", "label"]
    assert text.index("Model:") < text.index("--arch") < text.index("Training:")
    known = {flag for _, flags in public_api.commands() for flag in flags}
    assert set(" ".join(SECTIONS.values()).split()) <= known
