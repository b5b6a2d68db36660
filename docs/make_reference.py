"""Writes docs/reference.md, or the given file, from the public docstrings."""

import inspect
import re
import sys
from importlib import import_module
from pathlib import Path

MODULES = "fastens", "fastens.plots", "fastens.datasets"
# What users meet as results, and never construct.
RESULTS = (
    "fastens.evaluation.audit_report.Audit",
    "fastens.evaluation.bias_variance.BiasVariance",
    "fastens.evaluation.importance.Importances",
    "fastens.explaining.values.ShapValues",
)


def signature(name, function):
    """The call without annotations, since the docstring gives the types."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def markdown(docstring):
    """Numpydoc's sections as bold titles, and their entries as lists."""
    summary, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.M)
    blocks = [summary.strip()]
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        if title == "Examples":
            body = f"```pycon\n{body.strip()}\n```"
        elif title not in ("Notes", "References"):
            entries = re.findall(r"^(\S.*)\n?((?: +.*\n?)*)", body, flags=re.M)
            body = "\n".join(
                f"- `{head}` {' '.join(text.split())}".strip() for head, text in entries
            )
        blocks += [f"**{title}**", body.strip()]
    return "\n\n".join(blocks)


def members(cls):
    """One entry for each public method and property that fastens defines."""
    for name in dir(cls):
        member = inspect.getattr_static(cls, name)
        function = getattr(member, "fget", None) or getattr(member, "func", None)
        function = function or inspect.unwrap(getattr(member, "fn", getattr(cls, name, None)))
        if name.startswith("_") or not getattr(function, "__module__", "").startswith("fastens"):
            continue
        is_property = hasattr(member, "fget") or hasattr(member, "func")
        shown = name if is_property else signature(name, function)
        summary = " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split())
        yield f"- `{shown}` {summary}".strip()


def entry(name, value, called=True):
    blocks = [f"### {name}"]
    blocks += [f"```text\n{signature(name, value)}\n```"] if called else []
    blocks.append(markdown(inspect.getdoc(value)))
    if inspect.isclass(value) and (listed := "\n".join(members(value))):
        blocks += ["**Methods and properties**", listed]
    return "\n\n".join(blocks)


def reference():
    blocks = [
        "# API reference",
        "`make docs` writes this page from the docstrings; `help()` gives each method's in full. "
        "The adapters in `fastens.compat` are listed under [drop-in](drop-in.md).",
    ]
    for module in map(import_module, MODULES):
        names = sorted(module.__all__, key=str.lower)
        blocks += [f"## {module.__name__}", " · ".join(f"[{n}](#{n.lower()})" for n in names)]
        blocks += [entry(name, getattr(module, name)) for name in names]
    blocks.append("## Results")
    for module, _, name in (path.rpartition(".") for path in RESULTS):
        blocks.append(entry(name, getattr(import_module(module), name), called=False))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    path = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("reference.md")
    path.write_text(reference(), encoding="utf-8")
