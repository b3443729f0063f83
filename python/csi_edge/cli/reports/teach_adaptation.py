"""What csi-teach prints when it has adapted a trained network."""

from pathlib import Path
from typing import Any

from csi_edge.cli.output import print_table, printable
from csi_edge.closed_form.adaptation import ENOUGH_TAKES, Adaptation
from csi_edge.errors import brief


def facts(adaptation: Adaptation, previous: Path | None) -> dict[str, Any]:
    return {
        "model": str(adaptation.model.path),
        "previous": previous and str(previous),
        "classes": [
            {**each._asdict(), "too_few_takes": 0 < each.takes < ENOUGH_TAKES}
            for each in adaptation.classes
        ],
    }


def print_adaptation(adaptation: Adaptation, previous: Path | None) -> None:
    def share(figure: float | None) -> str:
        return "" if figure is None else f"{figure:.0%}"

    rows = [
        [
            each.label + " (new)" * each.is_added,
            each.takes,
            share(each.before),
            share(each.expected),
        ]
        for each in adaptation.classes
    ]
    print_table(["class", "takes", "right before", "expected now"], rows)
    print()
    if any(each.expected is not None for each in adaptation.classes):
        print("expected: on takes left out in turn; takes from one sitting flatter")
    if few := [each.label for each in adaptation.classes if 0 < each.takes < ENOUGH_TAKES]:
        print(printable(f"too few takes to tell what to expect of {brief(few)}; {ENOUGH_TAKES} do"))
    if absent := [each.label for each in adaptation.classes if not each.takes]:
        print(printable(f"without takes, and so as before: {brief(absent)}"))
    kept = f"; the model as it was is {previous}" if previous else ""
    print(printable(f"wrote {adaptation.model.path}{kept}"))
