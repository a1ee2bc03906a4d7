"""`zoo data verify`: reads all of an indexed corpus, and names the first fault."""

from zoo.core.errors import InputError
from zoo.core.files import local_files
from zoo.core.settings import Json
from zoo.data.corpus.indexed import Corpus, corpus_files
from zoo.data.corpus.writer import is_corpus
from zoo.prepare.settings import VerifySettings


def verify(settings: VerifySettings) -> Json:
    named = [
        corpus_files(one)[0] if corpus_files(one)[0].exists() else one for one in settings.input
    ]
    files = [path for path in local_files(named) if is_corpus(path)]
    if not files:
        raise InputError(f"{settings.input[0]}: there is no indexed corpus (.idx and .bin)")
    indexes = dict.fromkeys(corpus_files(path)[0] for path in files)
    return {str(index): _describe(Corpus(index, settings.vocabulary)) for index in indexes}


def _describe(corpus: Corpus) -> Json:
    return {
        "records": corpus.records,
        "tokens": corpus.size,
        "element_type": corpus.dtype.name,
        "vocabulary": None if corpus.tokens is None else len(corpus.tokens),
        "checksums": corpus_files(corpus.index)[-1].exists(),
    }
