"""Loading a stored classifier, with the plugin that defines its class."""

import sys
from contextlib import redirect_stdout
from types import ModuleType

from pipeline.model.sklearn_predictor import SklearnPredictor
from pipeline.runtime import plugins, progress, secrets
from pipeline.runtime.errors import BadInput


def _module(plugin: plugins.Plugin) -> ModuleType:
    with redirect_stdout(sys.stderr):  # stdout may be CSV or JSON
        return plugin.module()


def reload_plugin() -> None:
    """Runs the plugin again, so that no fold or job finds what another left in its globals."""
    if plugin := plugins.current():
        sys.modules.pop(plugins.module_name(plugin.sha256), None)
        _module(plugin)


def load(predictor: SklearnPredictor, what: str) -> None:
    """Loads a stored classifier. A class of the user's comes from `--plugin`, or not at all."""
    predictor.secrets = secrets.given()
    if predictor.plugin:
        _load_with_plugin(predictor, what)
    else:
        _ = predictor.estimator  # reading this property loads the file
    if advice := predictor.version_change():
        progress.tell(f"The classifier may predict otherwise than it did. {advice}")


def _load_with_plugin(predictor: SklearnPredictor, what: str) -> None:
    plugin, name = plugins.current(), plugins.module_name(predictor.plugin)
    if not plugin:
        raise BadInput(
            f"{what} was made with a plugin, and stored code is never run. Add --plugin FILE.py. "
            "The run's plugin.py is a copy, which you should read first."
        )
    plugins.tell_if_changed(predictor.plugin, what)
    module, before = _module(plugin), sys.modules.get(name)
    sys.modules[name] = module  # skops looks for a class in the module that it had when stored
    try:
        _ = predictor.estimator
    finally:
        if before:
            sys.modules[name] = before
        else:
            del sys.modules[name]
