"""Loading the estimators of a stored model, with the plugin that defines their classes."""

from pipeline.external.running import plugin_module_as
from pipeline.model import Model
from pipeline.model.estimator import NotStored
from pipeline.runtime import plugins, progress, secrets
from pipeline.runtime.errors import BadInput


def load(model: Model, what: str) -> None:
    """Loads the classifier and the steps. The user's classes come only from `--plugin`.

    `what` names the run in messages. Raises ValueError if the model can't be used.
    """
    if reason := model.why_not_stored:
        raise NotStored(f"It has no stored model. {reason}")
    plugin, digests = plugins.current(), {stored.plugin for stored in model.estimators} - {""}
    if digests and not plugin:
        raise BadInput(
            f"{what} was made with a plugin, and stored code is never run. Add --plugin FILE.py. "
            "The run's plugin.py is a copy, which you should read first."
        )
    for digest in digests:
        plugins.tell_if_changed(digest, what)
    known = plugin.known_secrets() if plugin and digests else {}
    for stored in model.estimators:
        stored.secrets = {secrets.variable_for(n): s for n, s in known.items()} | secrets.given()
        with plugin_module_as(stored.plugin):
            _ = stored.estimator  # reading this property loads the file
    if advice := next(filter(None, (one.version_change() for one in model.estimators)), ""):
        progress.tell(f"The model's predictions may differ from those of its run. {advice}")
