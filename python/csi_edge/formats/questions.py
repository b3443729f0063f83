"""How we decide what a file does not say: by ordered rules, each of which gives its reason.

A rule is a function that picks a meaning, or refuses one, from a name, a size or a statistic. All
of them are listed in `formats/matrices/rules.py` and `datasets/rules.py`.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

Evidence = TypeVar("Evidence")
Answer = TypeVar("Answer")


class Question(Generic[Evidence, Answer]):
    """A rule answers, refuses with an InputError, or leaves the question to the next with None."""

    def __init__(self, topic: str, *rules: tuple[Callable[[Evidence], Answer | None], str]) -> None:
        self.topic, self.rules = topic, rules

    def ask(self, evidence: Evidence, why: dict[str, str] | None = None) -> Answer | None:
        """The first answer. Its rule's reason goes into `why`, under the topic."""
        for rule, reason in self.rules:
            if (answer := rule(evidence)) is not None:
                if why is not None:
                    why[self.topic] = reason
                return answer
        return None

    def settle(self, evidence: Evidence, why: dict[str, str] | None = None) -> Answer:
        """Asks a question whose last rule always answers or refuses."""
        answer = self.ask(evidence, why)
        assert answer is not None
        return answer
