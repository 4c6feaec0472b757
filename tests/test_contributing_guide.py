"""Applies the listings of docs/contributing.md in memory, and runs its tests and its `why`."""

import importlib
import sys
from types import ModuleType

import pytest

from controller.cli.main import main
from tests.doc_examples import DOCS, blocks, check_quoted, steps

PAGE = "contributing.md"


def apply(listing, monkeypatch):
    """Returns the module that the listing's first line names, with the listing added to it."""
    path = listing.partition("\n")[0].removeprefix("# ")
    name = path.removesuffix(".py").replace("/", ".")
    if not (DOCS.parent / path).exists():
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
    module = importlib.import_module(name)
    before = dict(vars(module))
    # Under this file's name, the page's reasons stay out of the generated references.
    after = before | {"__name__": __name__}
    exec(listing, after)
    for key, value in after.items():
        if key.startswith("__") or value is before.get(key):
            continue
        if key in before:
            assert value[:-1] == before[key], f"The page's copy of {key} is out of date."
        monkeypatch.setattr(module, key, value, raising=False)
    return module


@pytest.mark.virtual_time
@pytest.mark.parametrize(
    ("test", "listings"), [("test_reserved", slice(3)), ("test_spare_cpus", slice(3, None))]
)
async def test_the_steps_give_the_quoted_answer(
    test, listings, monkeypatch, world, autoscaler, capsys
):
    """`monkeypatch` comes first, so that it outlasts the replay with which `autoscaler` ends."""
    for listing in blocks(PAGE, "python")[listings]:
        module = apply(listing, monkeypatch)
    await getattr(module, test)(world, autoscaler)
    await autoscaler.kill()

    [(words, quoted)] = [step for step in steps(PAGE) if f"/{test}0/" in step[0][-1]]
    assert main([*words[1:-1], f"--store={autoscaler.store}"]) == 0
    check_quoted(quoted, capsys.readouterr().out)
