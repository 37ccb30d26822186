"""The interface of a retention policy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from pydantic import ValidationInfo, ValidatorFunctionWrapHandler

from cbrkit.cases import Case, CaseBase, Schema
from cbrkit.cases.notes import NoteChanges
from cbrkit.core import Plugin, PluginError, blame, quote
from cbrkit.retain.attempt import Attempt


@dataclass(frozen=True, slots=True)
class Decision:
    """The changes that a policy requests. They are committed atomically.

    Example:
        >>> def replace_nearest(case, answer, cases):
        ...     return Decision(add=[case], forget=[answer.nearest()[0].case.id])
        >>> config = {"problem": {"x": "number"}, "retain": replace_nearest}
        >>> cbrkit.load(config, cases={"x": [1, 9]}).learn({"x": 8}).forgotten
        ('2',)
    """

    add: Sequence[Case] = ()
    """The cases to store."""
    forget: Sequence[str] = ()
    """The ids of the cases to delete."""
    reason: str = ""
    """The explanation in the result and the history."""
    notes: NoteChanges = field(default_factory=dict)
    """The policy's persistent state, as JSON by topic and key. Read it from `cases.notes`."""
    case_notes: NoteChanges = field(default_factory=dict)
    """The same by topic and case id, read with `case_note`. It stays attached to a case when its file is sorted."""


def case_note(cases: CaseBase, topic: str, id: str, default: Any = None) -> Any:
    """Return the JSON value that a `Decision` stored about a case.

    Args:
        cases: The case base.
        topic: The topic in `Decision.case_notes`.
        id: The case's id.
        default: The result if the case is not live or has no such note.

    Example:
        >>> case_note(engine.cases, "usage", "1", default=0)
        0
    """
    row = cases.row_of(id)
    return default if row is None else get_row_note(cases, topic, row, default)


def get_row_note(cases: CaseBase, topic: str, row: int, default: object = None) -> Any:
    return cases.notes.get(f"case:{topic}", str(cases.get_sequence_number(row)), default)


class Policy(Plugin):
    """Decides what to retain when a problem's true solution is known. A list of policies is shorthand for `all`.

    Example:
        >>> class PositiveOnly(Policy):
        ...     def decide(self, case, answer, cases):
        ...         return Decision(add=[case] if case.problem["x"] > 0 else [])
        >>> cbrkit.load({"problem": {"x": "number"}, "retain": PositiveOnly()}).learn({"x": -1}).retained
        False
    """

    kind: ClassVar[str] = "policy"
    built_ins: ClassVar[Mapping[str, str]] = {
        "always": "cbrkit.retain.policies.basic:Always",
        "never": "cbrkit.retain.policies.basic:Never",
        "on_error": "cbrkit.retain.policies.basic:OnError",
        "if_novel": "cbrkit.retain.policies.basic:IfNovel",
        "no_duplicates": "cbrkit.retain.policies.basic:NoDuplicates",
        "ib3": "cbrkit.retain.policies.ib3:IB3",
        "window": "cbrkit.retain.policies.capacity:Window",
        "size_cap": "cbrkit.retain.policies.capacity:SizeCap",
        "all": "cbrkit.retain.policies.composite:AllOf",
        "any": "cbrkit.retain.policies.composite:AnyOf",
    }

    def decide(self, case: Case, answer: Attempt, cases: CaseBase) -> Decision:
        """Decide how a solved case changes the case base. Subclasses must implement it.

        Args:
            case: The new case.
            answer: The engine's prediction for its problem.
            cases: The current cases.

        Returns:
            The changes to commit.
        """
        raise NotImplementedError("a retention policy defines `decide`")

    def make_room(self, decision: Decision, answer: Attempt, cases: CaseBase) -> Decision:
        """Evict cases after every policy has decided. A size limit overrides it.

        Args:
            decision: The combined decision so far.
            answer: The engine's prediction for the new case.
            cases: The current cases.

        Returns:
            The decision with any evictions added.
        """
        return decision

    def check(self, schema: Schema) -> None:
        """Validate the options when the config is loaded.

        Args:
            schema: The config's attributes.

        Raises:
            ValueError: If the options are incompatible with `schema`.
        """

    @classmethod
    def from_function(cls, function: Callable[..., object]) -> Policy:
        """Create a policy from a function.

        Args:
            function: Takes the arguments of `decide`, and returns a `Decision` or whether to retain the case.
        """
        return _FunctionPolicy(function=function)

    @classmethod
    def _validate_input(cls, value: object, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        if cls is Policy and isinstance(value, list | tuple):
            value = {"use": "all", "of": value}
        return super()._validate_input(value, handler, info)


def call_policy(policy: Policy, method: Callable[..., object], *arguments: object) -> Decision:
    """Call a method of `policy` and validate its result. Errors name the policy."""
    try:
        decision = method(*arguments)
    except Exception as error:
        raise blame(policy.label, error) from error
    if not isinstance(decision, Decision):
        raise PluginError(f"{policy.label} gave {quote(decision)}; it must return a Decision")
    if isinstance(decision.forget, str) or not isinstance(decision.add, (list, tuple)):
        raise PluginError(f"{policy.label} gave {quote(decision)}; `add` is a list of cases and `forget` a list of ids")
    return decision


class _FunctionPolicy(Policy):
    """Wraps a function with the arguments of `decide`."""

    function: Callable[..., object]

    @property
    def label(self) -> str:
        return f"the policy {getattr(self.function, '__name__', 'function')!r}"

    def decide(self, case: Case, answer: Attempt, cases: CaseBase) -> Any:
        result = self.function(case, answer, cases)
        if not isinstance(result, bool | np.bool_):
            return result  # call_policy validates it
        if result:
            return Decision([case], reason=f"{self.label} keeps it")
        return Decision([], reason=f"{self.label} declines it")

    def to_config(self) -> object:
        return self.function
