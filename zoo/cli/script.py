"""`zoo.main`: the commands, for a user's script."""

from collections.abc import Sequence

from zoo.cli.main import dispatch, run_program
from zoo.cli.tools import own_model


def main(model: type | str, arguments: Sequence[str] | None = None) -> None:
    """Gives a script the commands train, eval, predict, export, tune, importance and report.

    Args:
        model: A subclass of `zoo.Model`, or the name of a built-in model, such as "deepctr".
        arguments: The command and its flags; those of the command line by default.

    Example:
        if __name__ == "__main__":
            zoo.main(MyModel)
    """
    if isinstance(model, str):
        run_program(lambda rest: dispatch([model, *rest]), arguments)
    else:
        run_program(lambda rest: own_model(model, rest), arguments)
