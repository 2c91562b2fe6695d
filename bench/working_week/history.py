"""The steps of the week, which are the same for every project and every contender.

They were chosen before anything was measured. Don't change them to improve a figure.
"""

import random
from dataclasses import dataclass, replace

SEED = 2026
# The steps of an episode follow one another. The seed puts the episodes in order.
EPISODES = (
    *[("leaf",)] * 8,
    *[("shared",)] * 2,
    *[("comment",)] * 3,
    *[("docs",)] * 3,
    ("leaf", "revert"),
    ("shared", "revert"),
    *[("switch", "back")] * 2,
    ("upgrade",),
    *[("ci",)] * 3,
    ("worktree", "leaf"),
)
FIRST, LAST = "cold", "ci"
LAPTOP = "laptop"


@dataclass(frozen=True)
class Edit:
    """`files` is leaf, shared or docs. `choice`, from 0 to below 1, picks one of those files."""

    files: str
    choice: float
    number: int
    is_comment: bool = False


@dataclass(frozen=True)
class Sources:
    """What a commit holds."""

    edits: tuple[Edit, ...] = ()
    is_upgraded: bool = False

    def plus(self, *edits):
        return replace(self, edits=self.edits + edits)


@dataclass(frozen=True)
class Step:
    kind: str
    sources: Sources
    machine: str = LAPTOP
    checkout: str = "project"
    branch: str = "main"


def history():
    # Only random() gives the same numbers in every version of Python; shuffle() may not.
    draw = random.Random(SEED).random
    episodes = [*sorted(EPISODES, key=lambda _: draw()), (LAST,)]
    steps, main, review = [Step(FIRST, Sources())], Sources(), None

    def edit(kind):
        files = ("leaf", "shared")[len(steps) % 2] if kind == "comment" else kind
        return Edit(files, draw(), len(steps), kind == "comment")

    for episode in episodes:
        if episode[0] == "worktree":
            place = {"checkout": "hotfix", "branch": "hotfix"}
            steps.append(Step("worktree", main, **place))
            steps.append(Step("leaf", main.plus(edit("leaf")), **place))
            continue
        for kind in episode:
            if kind == "ci":
                steps.append(Step(kind, main, machine=f"runner-{len(steps)}"))
            elif kind == "switch":
                # A colleague's branch, which left main two edits ago. It is visited twice.
                fork = replace(main, edits=main.edits[:-2])
                review = review or fork.plus(edit("leaf"), edit("shared"))
                steps.append(Step(kind, review, branch="review"))
            else:
                if kind == "revert":
                    main = replace(main, edits=main.edits[:-1])
                elif kind == "upgrade":
                    main = replace(main, is_upgraded=True)
                elif kind != "back":
                    main = main.plus(edit(kind))
                steps.append(Step(kind, main))
    return steps
