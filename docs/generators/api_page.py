"""The API reference, from the signatures and docstrings that griffe reads."""

import ast
from collections.abc import Iterator
from pathlib import Path

import griffe

from docs.generators.markdown import GENERATED_NOTE, format_code_list, get_description_line

ROOT = Path(__file__).parents[2]
INTERNAL_PACKAGES = {"cycle"}


def iter_api_blocks() -> Iterator[str]:
    root = griffe.load("cbrkit", search_paths=[ROOT], allow_inspection=False)
    subpackages = [module for name, module in sorted(root.modules.items()) if name not in INTERNAL_PACKAGES]
    packages = [root, *(module for module in subpackages if module.is_init_module and module.exports)]
    exports = {
        package.path: {name: _resolve_member(package[name]) for name in sorted(package.exports)} for package in packages
    }
    public_paths = {member.path for members in exports.values() for member in members.values()}
    yield "# API reference"
    yield (
        f"{GENERATED_NOTE} The public API is what `cbrkit` and these sub-packages list in `__all__`. "
        "`help()` shows each parameter, the errors and an example."
    )
    yield ", ".join(f"[{package.path}](#{package.path.replace('.', '')})" for package in packages)
    documented_paths = set()
    for package in packages:
        yield f"## {package.path}"
        yield package.docstring.value.split("\n\n")[0]
        other_names = []
        for name, member in exports[package.path].items():
            if member.path in documented_paths or not (member.is_function or member.is_class):
                other_names.append(name)
            elif member.is_function:
                yield f"**`{_format_signature(member)}`** {_describe_member(member)}".strip()
            else:
                yield _format_class(member, public_paths)
            documented_paths.add(member.path)
        if other_names:
            yield f"Also in `{package.path}`: {format_code_list(other_names)}."


def _resolve_member(member: griffe.Object | griffe.Alias) -> griffe.Object:
    return member.final_target if member.is_alias else member


def _format_class(cls: griffe.Class, public_paths: set[str]) -> str:
    """List its public members, with those of the base classes that have no entry of their own."""
    members = {}
    for owner in [*(base for base in reversed(cls.mro()) if base.path not in public_paths), cls]:
        for name, member in owner.members.items():
            if not (name.startswith("_") or member.is_alias or member.is_class or name == "model_config"):
                members[name] = member
    descriptions = {_format_signature(member): _describe_member(member) for member in members.values()}
    undescribed = [
        signature
        for signature, member in zip(descriptions, members.values(), strict=True)
        if not descriptions[signature]
        and member.parent is cls
        and signature != member.name
        and "ClassVar" not in signature
        and member.labels != {"class-attribute"}
    ]
    heading = f"**class `{cls.name}`** {_describe_member(cls)}".strip()
    if undescribed:
        heading += f" Has {format_code_list(undescribed)}."
    return "\n".join([heading, *(f"- `{signature}`: {text}" for signature, text in descriptions.items() if text)])


def _format_signature(member: griffe.Object) -> str:
    if member.is_function:
        return (
            member.signature()
            .replace("(self, ", "(")
            .replace("(cls, ", "(")
            .replace("(self)", "()")
            .replace("(cls)", "()")
        )
    annotation = getattr(member, "annotation", None)
    return f"{member.name}: {annotation}" if annotation else member.name


def _describe_member(member: griffe.Object) -> str:
    """Return the docstring's description, or that of a pydantic `Field`."""
    if member.docstring:
        return get_description_line(member.docstring.value)
    for argument in getattr(getattr(member, "value", None), "arguments", ()):
        if getattr(argument, "name", None) == "description" and isinstance(argument.value, str):
            return ast.literal_eval(argument.value)
    return ""
