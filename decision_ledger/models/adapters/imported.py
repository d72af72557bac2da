"""A user's own `DecisionModel`, found by import path or entry point."""

import pkgutil
from importlib.metadata import entry_points

from ..capabilities import Capabilities
from ..errors import ModelError
from ..protocol import DecisionModel, Reply, Request
from .settings import Name, Settings

ENTRY_POINTS = "decision_ledger.models"


class PythonSettings(Settings):
    model: Name


class ImportedModel:
    """`model` is `module:attribute` or an entry point's name. It names a model, or a callable that makes one."""

    backend = "python"

    def __init__(self, settings: PythonSettings) -> None:
        self._model = model = _load(settings.model)
        self.provider = model.provider
        self.model_id = model.model_id
        self.capabilities = model.capabilities
        self.calibrated = settings.calibrated_or(bool(model.calibrated))

    async def call(self, request: Request) -> Reply:
        return await self._model.call(request)

    async def warm(self) -> None:
        try:
            if warm := getattr(self._model, "warm", None):
                await warm()
        except ModelError:
            raise
        except Exception as error:
            raise ModelError("not_configured", f"warming the model raised {type(error).__name__}") from None


def _load(target: str) -> DecisionModel:
    if ":" not in target and not entry_points(group=ENTRY_POINTS, name=target):
        raise ModelError("not_configured", f"{target} is not module:attribute, nor an entry point in {ENTRY_POINTS}")
    try:
        found = pkgutil.resolve_name(target) if ":" in target else entry_points(group=ENTRY_POINTS)[target].load()
        if isinstance(found, type) or (callable(found) and not isinstance(found, DecisionModel)):
            found = found()
    except Exception as error:
        raise ModelError("not_configured", f"loading {target} raised {type(error).__name__}") from None
    if not isinstance(found, DecisionModel) or not isinstance(found.capabilities, Capabilities):
        raise ModelError("not_configured", f"{target} is not a DecisionModel")
    return found
