import pytest

from cbrkit.config.catalogue import BUILT_IN, KINDS, list_plugins
from cbrkit.core import Plugin
from cbrkit.testing import check_plugin
from cbrkit.testing.plugins import CHECKS

# An installed plugin may need a server or a model, so its own package checks it.
BUILT_INS = {entry.plugin or entry.name: entry for entry in list_plugins() if entry.source == BUILT_IN}.values()


@pytest.mark.slow
@pytest.mark.parametrize("entry", list(BUILT_INS), ids=lambda entry: f"{entry.kind}-{entry.name}")
def test_conforms(entry):
    assert entry.error is None
    check_plugin(entry.plugin)


def test_every_kind_has_a_check():
    def collect_kinds(base):
        return {
            kind for child in base.__subclasses__() for kind in {vars(child).get("kind"), *collect_kinds(child)}
        } - {None}

    assert collect_kinds(Plugin) == KINDS.keys()
    assert CHECKS.keys() == KINDS.keys()
