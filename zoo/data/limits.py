"""What keeps a vocabulary at a bounded size. A feature's options beat the model's settings."""

from dataclasses import dataclass

from zoo.core.errors import InputError
from zoo.core.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class RowLimits(Settings):
    admit_count: int | None = setting(
        None, "An id gets its row once this many samples have held it.", minimum=1
    )
    admit_probability: float | None = setting(None, "Or with this chance at each of them.")
    expire_steps: int | None = setting(
        None, "A row is dropped after this many steps without a use.", minimum=1
    )
    expire_time: float | None = setting(
        None, "Or after this long by the --time column: in its unit, or in seconds for dates."
    )
    max_rows: int | None = setting(
        None, "For each vocabulary. Past it, the least useful rows are dropped.", minimum=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.admit_count or 1) > 255:
            raise InputError(f"admit_count: must be at most 255, got {self.admit_count}")
        if self.admit_probability is not None and not 0 < self.admit_probability <= 1:
            raise InputError("admit_probability: must be above 0 and at most 1")
        if self.admit_count and self.admit_probability:
            raise InputError("give admit_count or admit_probability, not both")
        if self.expire_time is not None and self.expire_time <= 0:
            raise InputError(f"expire_time: must be above 0, got {self.expire_time}")

    def given_limits(self) -> dict[str, float]:
        return {name: vars(self)[name] for name in LIMITS if vars(self)[name] is not None}


LIMITS = tuple(RowLimits.names())
