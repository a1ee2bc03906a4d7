"""The settings of `zoo serve`."""

from dataclasses import dataclass

from zoo.core.settings import Settings, setting


@dataclass(frozen=True)
class ServeSettings(Settings):
    model: str = setting(
        "", "An export, or a folder of numbered ones. Several models are joined by commas."
    )
    name: str = setting("", "Each model's name in requests; by default its folder's.")
    versions: int = setting(2, "The newest to keep loaded, beside those with a label.", minimum=1)
    host: str = setting("127.0.0.1", "The address to listen on. There is no authentication.")
    port: int = setting(8500, "For gRPC; 0 takes a free one.", minimum=0)
    rest_api_port: int = setting(
        8501, "For REST, health and metrics; 0 takes a free one.", minimum=0
    )
    threads: int = setting(0, "Requests that are scored at once; 0 is one a core.", minimum=0)
    max_waiting: int = setting(64, "Requests that may wait; any more are refused.", minimum=0)
    max_request_mb: float = setting(16.0, "Larger requests are refused.", minimum=0.001)
    max_request_work: int = setting(
        1 << 22,
        "Of a request: its rows times their history items, crossed pairs or characters.",
        minimum=1,
    )
    poll_seconds: float = setting(0.5, "How often to look for deltas and versions.", minimum=0.01)
    index: bool = setting(True, "False scores every item, even if the export has an index of them.")
    map_rows: bool = setting(False, "Read the rows of large tables from disk as they are needed.")
    ranker: str = setting("", "A second model's exports, to order what --model retrieves.")
    items: str = setting("", "For --ranker: a table with the item's column, and items' features.")
    candidates: int = setting(200, "For --ranker: how many items to retrieve.", minimum=1)
