"""Every public name has a NumPy-style docstring, whose example runs."""

import doctest
import inspect
import re

import pytest

import fermiac as fm
from fermiac import extend

PUBLIC = {name: getattr(home, name) for home in (fm, extend) for name in home.__all__}
PUBLIC = {name: x for name, x in PUBLIC.items() if inspect.isclass(x) or inspect.isfunction(x)}
# The methods of what `extend` holds are for overriding, and docs/extending.md shows them at work.
METHODS = {
    method.__qualname__: method
    for owner in filter(inspect.isclass, (getattr(fm, name) for name in fm.__all__))
    for name, method in inspect.getmembers(owner, inspect.isroutine)
    if not name.startswith("_") and (getattr(method, "__module__", "") or "").startswith("fermiac")
    if not issubclass(owner, extend.Method) and name != "traced_distribution"  # for our own use
}
EVERYTHING = PUBLIC | METHODS


def section(docstring, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^\w+\n-+$|\Z)", docstring, re.M | re.S)
    return found[1] if found else ""


@pytest.mark.parametrize("name", EVERYTHING)
def test_the_docstring_is_complete_and_its_example_runs(name):
    thing = EVERYTHING[name]
    docstring = inspect.getdoc(thing) or ""
    if not (inspect.isclass(thing) and issubclass(thing, BaseException)):
        signature = inspect.signature(thing)
        listed = section(docstring, "Parameters") + section(docstring, "Attributes")
        described = set(re.findall(r"\w+", " ".join(re.findall(r"^\S[^:\n]*", listed, re.M))))
        assert {*signature.parameters} - {"self"} <= described
        if not inspect.isclass(thing) and signature.return_annotation not in (None, "None"):
            assert section(docstring, "Returns")
    example = doctest.DocTestParser().get_doctest(section(docstring, "Examples"), {}, name, None, 0)
    assert example.examples
    doctest.DebugRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(example)
