from . import convert as convert
from . import embed as embed
from . import inspect as inspect
from . import sequences as sequences
from . import verify as verify
from . import walks as walks
