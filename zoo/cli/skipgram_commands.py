"""The commands in which `zoo skipgram` differs from the other models."""

import logging

from zoo.cli.flags import require
from zoo.cli.model_commands import Commands, ModelSpec, load, print_json, read_train_flags
from zoo.core.encoding import text_encoding
from zoo.core.errors import InputError
from zoo.core.files import find_files
from zoo.core.settings import Json
from zoo.data.csv_output import frame_columns, write_csv
from zoo.data.plain_text import text_lines
from zoo.engine.cluster.roles import find_role
from zoo.runs.settings import CorpusSettings, SimilarSettings, VectorEvalSettings, VectorsSettings

log = logging.getLogger(__name__)


def _train(model: ModelSpec, given: Json) -> None:
    """trains vectors on sentences or walks, or resumes their training"""
    settings, model_settings, _ = read_train_flags(CorpusSettings, model, given)
    from zoo.runs.run import train
    from zoo.runs.skipgram import OnText

    print_json(train(OnText(model_settings, settings), find_role()))


def _eval(model: ModelSpec, given: Json) -> None:
    """prints the scores on files of analogies and of rated pairs, as JSON"""
    settings = VectorEvalSettings(**given)
    require(settings, "data")
    find_files(settings.data)
    with text_encoding(settings.encoding):
        print_json(load(model, settings).evaluate(settings.data, settings.analogy_tokens))


def _similar(model: ModelSpec, given: Json) -> None:
    """writes the tokens that are nearest to a query, as CSV"""
    settings = SimilarSettings(**given)
    if bool(settings.query) == bool(settings.queries):
        raise InputError("give either --query=TOKEN or --queries=FILE")
    with text_encoding(settings.encoding):
        asked = [line for _, line in text_lines(settings.queries)] if settings.queries else []
        lines = [line for _, line in text_lines(settings.exclude)] if settings.exclude else []
    loaded = load(model, settings)
    absent = {one for one, at in zip(asked, loaded.find(asked), strict=True) if at < 0}
    if absent and absent != set(asked):  # One new user should not cost all the others their answer.
        log.warning("warning: %d queries have no vector, such as %r", len(absent), min(absent))
        asked = [one for one in asked if one not in absent]
    asked, for_all = asked or [settings.query], [line for line in lines if "\t" not in line]
    pairs = [line.split("\t", 1) for line in lines if "\t" in line]
    by_query = {query: [*for_all] for query in asked} if pairs else {}
    for query, token in pairs:
        by_query.setdefault(query, [*for_all]).append(token)
    found = loaded.similar(asked, settings.top, settings.type, settings.by, by_query or for_all)
    write_csv(settings.output, list(found), [frame_columns(found)], numbers=["score"])


def _vectors(model: ModelSpec, given: Json) -> None:
    """writes the vectors in word2vec's format, or for TensorBoard's projector"""
    settings = VectorsSettings(**given)
    require(settings, "output")
    is_binary = settings.output.removesuffix(".gz").endswith(".bin")
    format = settings.format or ("binary" if is_binary else "text")
    load(model, settings).save_vectors(settings.output, format)
    log.info("Wrote %s", settings.output)


COMMANDS: Commands = {
    "train": (_train, CorpusSettings),
    "eval": (_eval, VectorEvalSettings),
    "similar": (_similar, SimilarSettings),
    "vectors": (_vectors, VectorsSettings),
}
