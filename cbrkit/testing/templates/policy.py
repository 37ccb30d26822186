"""A retention policy for cbrkit."""

from typing import ClassVar

from cbrkit import Case, Decision, Policy
from cbrkit.cases import CaseBase
from cbrkit.retain import Attempt


class Starter(Policy):
    """Keeps a case only if the engine would have given another solution."""

    name: ClassVar[str] = "starter"

    def decide(self, case: Case, answer: Attempt, cases: CaseBase) -> Decision:
        if answer.solution == case.solution:
            return Decision(reason="the engine already gives this solution")
        return Decision(add=[case], reason="the engine would have given another solution")
