"""The command in which `zoo t5` differs from the other models."""

from zoo.cli.model_commands import Commands, ModelSpec, print_json, read_train_flags
from zoo.core.settings import Json
from zoo.engine.cluster.roles import find_role
from zoo.runs.settings import PretrainingSettings


def _train(model: ModelSpec, given: Json) -> None:
    """pretrains on text or an indexed corpus, or resumes that"""
    settings, model_settings, _ = read_train_flags(PretrainingSettings, model, given)
    from zoo.runs.run import train
    from zoo.runs.t5 import OnCorpus

    print_json(train(OnCorpus(model_settings, settings), find_role()))


COMMANDS: Commands = {"train": (_train, PretrainingSettings)}
