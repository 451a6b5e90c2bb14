"""Finding a learner by name."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inkloop.trainer.learners.job import Job


@dataclass(frozen=True)
class Learner:
    """A function of a job, imported when it is needed, and the one family it suits, if any."""

    function: str
    family: str | None = None
    chains: bool = False
    """Whether it runs its policy inside the plant's signal chain, as a described plant needs."""

    def learn(self, job: "Job") -> None:
        resolve_name(self.function)(job)


LEARNERS = {
    "auto": Learner("inkloop.trainer.learners.auto:learn", chains=True),
    "rlids": Learner("inkloop.trainer.ids.rlids:learn", "ids"),
    "hnfp": Learner("inkloop.trainer.politree.hnfp:learn", "politree"),
}
