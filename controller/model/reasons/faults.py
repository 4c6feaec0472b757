"""An error in Capstan itself, as a reason."""

from traceback import walk_tb
from typing import Literal, Self

from controller.model.reason import Reason

Stage = Literal["planning", "recording", "acting", "reporting"]


class InternalError(Reason):
    stage: Stage
    error: str
    """Its type and place. Its message is left out, since that may quote any part of an object."""

    @classmethod
    def of(cls, error: BaseException, stage: Stage) -> Self:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        *_, (frame, line) = walk_tb(error.__traceback__)
        file = frame.f_code.co_filename.rpartition("/")[2]
        return cls(stage, f"{type(error).__name__} at {file}:{line}")

    def explain(self) -> str:
        return f"Capstan hit an error of its own while {self.stage} ({self.error})"

    def remedy(self) -> str:
        return (
            "Capstan tries again by itself. Report the bug, with the traceback from the "
            "process's output and 'capstan export --redact'."
        )
