"""Lists what we promise to keep. `python -m tests.public_api > tests/public_api.txt` stores it."""

import contextlib
import dataclasses
import inspect
import io
import re
from types import SimpleNamespace

import zoo
from zoo.cli.main import main
from zoo.models.registry import MODELS
from zoo.serving.rest import rest_app

_OF_ALL_MODELS = "fit evaluate predict save load load_weights export publish num_rows steps tables"
# A class's other members are its own business, even without an underscore.
MEMBERS = {
    "Schema": "infer load save replace with_feature",
    "Task": "loss scores metrics label_kind width",
    "Features": "__getitem__ concat stacked select without history",
    "Model": f"{_OF_ALL_MODELS} compile warm_start fill_from_tfra copy_to_tfra label_counts "
    "importance add_vectors",
    "models.DIN": "explain",
    "models.DIEN": "explain",
    "models.LogisticRegression": "coefficients",
    "models.Ranker": "coefficients",
    "models.Tagger": "predict",
    "models.T5": "predict",
    "models.SkipGram": f"{_OF_ALL_MODELS} vectors similar save_vectors",
    "Events": "schema",
    **dict.fromkeys(
        ["models.TwoTower", "models.SASRec", "models.TDM"],
        "fit evaluate recommend similar describe save load load_weights export publish steps "
        "add_vectors",
    ),
    "layers.CRF": "viterbi",
}


def _described(name, value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return name
    is_layer = inspect.isclass(value) and issubclass(value, zoo.keras.layers.Layer)
    signature = inspect.signature(value.__init__ if is_layer else value)
    bare = [
        one.replace(annotation=one.empty)
        for one in signature.parameters.values()
        if one.name != "self"
    ]
    return f"{name}{inspect.Signature(bare)}"


def python_names():
    for package in (zoo, zoo.models, zoo.layers, zoo.generated):
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}.{name}"
            is_made_by_us = name in ("Features", "ModelSettings")
            yield path if is_made_by_us else _described(path, value)
            for member in MEMBERS.get(path.removeprefix("zoo."), "").split():
                yield _described(f"{path}.{member}", getattr(value, member))
    history = inspect.signature(zoo.Features.history).return_annotation
    yield f"history: {' '.join(field.name for field in dataclasses.fields(history))}"


def _help(*words):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        main([*words, "--help"])
    return printed.getvalue()


def commands(*words):
    """Each command's words, and its flags."""
    text = _help(*words)
    if flags := re.findall(r"^  --(\w+)", text, re.M):
        yield " ".join(["zoo", *words]), sorted(flags)
    else:
        for name in re.findall(r"^  (\w+)  ", text, re.M):
            yield from commands(*words, name)


def routes():
    app = rest_app(SimpleNamespace(max_bytes=1, threads=1))
    return [f"{one.method} {one.resource.canonical}" for one in app.router.routes()]


def listing():
    flags = [f"{command}: {' '.join(names)}" for command, names in commands()]
    choices = {
        f"{name} --{field.name}: {' '.join(field.metadata['choices'])}"
        for name, entry in MODELS.items()
        for field in dataclasses.fields(entry.settings)
        if field.metadata.get("choices")
    }
    return [*python_names(), *flags, *sorted(choices), *routes()]


if __name__ == "__main__":
    print(*listing(), sep="\n")
