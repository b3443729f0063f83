"""An evaluation's files. The page needs nothing beside it, and runs no script."""

import json
from base64 import b64encode
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from html import escape
from pathlib import Path

from csi_edge.atomic import holding, replacing
from csi_edge.errors import InputError, brief
from csi_edge.training import predictions
from csi_edge.training.evaluation import charts, tables
from csi_edge.training.evaluation.results import Findings, ModelResult

FILE_NAMES = "report.html", "results.json", predictions.FILE_NAME
MISTAKES_SHOWN = 12
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: white;
       max-width: 68rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d0d7de; }
h3 { font-size: 1rem; margin: 1.2rem 0 .3rem; }
img { width: 100%; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .6rem; text-align: right; white-space: nowrap; }
th:first-child, td:first-child { text-align: left; }
.scores tr { border-bottom: 1px solid #e6eaee; }
.confusion td { text-align: center; min-width: 1.4rem; }
.confusion thead th:not(:first-child) { text-align: center; }
.confusion.turned thead th:not(:first-child) { writing-mode: vertical-rl; text-align: end; }
.confusion thead th:first-child { vertical-align: bottom; font-weight: normal; color: #57606a; }
.scroll { overflow-x: auto; }
.pair { display: flex; flex-wrap: wrap; gap: 0 3rem; }
.pair > div { max-width: 100%; }
summary { cursor: pointer; color: #0950aa; margin: .4rem 0; }
.lead { font-size: 1.1rem; }
.windows :is(th, td) { text-align: left; }
.windows tr { border-bottom: 1px solid #e6eaee; }
.caution { background: #fff6dd; border-left: 4px solid #d4a72c; padding: .4rem .8rem; }
"""


class Evaluation(Findings):
    """Findings that can be saved, and that a notebook shows as a table."""

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """An .html file, or a folder with report.html, results.json and predictions.csv."""
        with nullcontext() if is_page(Path(path)) else holding(Path(path)):
            write_report(self, Path(path), overwrite)

    def __repr__(self) -> str:
        scores = brief([f"{each.name} {each.accuracy:.3f}" for each in self.results])
        return f"<Evaluation, {self.protocol}: accuracy of {scores}; chance {self.chance:.3f}>"

    def _repr_html_(self) -> str:
        return overview(self)


def is_page(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".htm")


def check_free(path: Path, overwrite: bool) -> list[Path]:
    """Returns the files that `path` stands for."""
    files = [path] if is_page(path) else [path / name for name in FILE_NAMES]
    for file in files:
        if file.exists() and not overwrite:
            raise InputError(f"{file}: already exists; pass --overwrite to replace it")
    files[0].parent.mkdir(parents=True, exist_ok=True)
    return files


def write_report(evaluation: Findings, path: Path, overwrite: bool) -> None:
    """No old file is replaced before all the new ones are written."""
    contents = (
        render_page(evaluation).encode(errors="replace"),
        json.dumps(evaluation.to_json(), indent=2).encode(),
        predictions.as_csv({result.name: result.predictions for result in evaluation.results}),
    )
    with ExitStack() as stack:
        for file, content in zip(check_free(path, overwrite), contents, strict=False):
            stack.enter_context(replacing(file)).write_bytes(content)


def overview(evaluation: Findings) -> str:
    table = _table(tables.overview(evaluation.results))
    notes = (f'<p class="caution">Caution: {escape(text)}.</p>' for text in evaluation.cautions)
    return f"<p>{escape(tables.describe(evaluation))}.</p>{table}{''.join(notes)}"


def render_page(evaluation: Findings) -> str:
    results, labels = evaluation.results, evaluation.labels
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>csi-eval: {escape(evaluation.data)}</title><style>{STYLE}</style>",
        f"<h1>Evaluation</h1>{overview(evaluation)}",
        *(_outcome(result, evaluation) for result in sorted(results, key=lambda r: -r.accuracy)),
        "<h2>Degraded test windows</h2>",
        _image(charts.degradation_curves(results), "Accuracy under four degradations"),
        *(_details(result, labels) for result in results),
        "<p>± is the deviation over folds. Chance is the accuracy of always answering the commonest"
        " class. Latency is one window through the model in Python, without preprocessing. A window"
        " is given in seconds, or in packets where a recording has no times.</p>",
    ]
    return "\n".join(parts)


def _outcome(result: ModelResult, evaluation: Findings) -> str:
    wrong, tested = result.wrong, result.predictions
    parts = [
        f"<h2>{escape(result.name)}</h2>",
        f'<p class="lead"><b>{result.accuracy:.1%}</b> right, where chance is '
        f"{evaluation.chance:.1%}. Wrong: {len(wrong):,} of {len(tested):,} test windows.</p>",
        '<div class="pair"><div><h3>Confusion matrix</h3>',
        _confusion(result.confusion, evaluation.labels),
        "</div><div><h3>Classes</h3>",
        _table(tables.per_class(result, evaluation.labels)),
        "</div></div>",
    ]
    if wrong:
        parts.append("<h3>Wrong recordings, the surest first</h3>")
        parts.append(_table(tables.predictions(wrong[:MISTAKES_SHOWN]), "windows"))
    folded = {
        "more wrong ones": wrong[MISTAKES_SHOWN:],
        "right ones": [w for w in tested if w.right],
    }
    parts += [
        f"<details><summary>{len(windows):,} {title}</summary>"
        f"{_table(tables.predictions(windows), 'windows')}</details>"
        for title, windows in folded.items()
        if windows
    ]
    return "\n".join(parts)


def _details(result: ModelResult, labels: Sequence[str]) -> str:
    parts = [
        f"<h2>{escape(result.name)}, fold by fold</h2>",
        _table(tables.recall_by_fold([result], labels)),
    ]
    if any(result.histories):
        parts.append("<h3>Learning curves, a line for each fold</h3>")
        parts.append(_image(charts.learning_curves(result.histories), "Loss and accuracy by epoch"))
    if result.gates:
        parts.append(
            f"<h3>Gate weights over test windows of {escape(result.folds[0]['name'])}</h3>"
        )
        parts.append(_image(charts.gate_weights(result.gates), "The gate over CSI heat maps"))
    return "\n".join(parts)


def _table(table: tables.TextTable, kind: str = "scores") -> str:
    rows = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in table.rows)
    return _frame(kind, table.header, list(rows))


def _confusion(counts: list[list[int]], labels: Sequence[str]) -> str:
    rows = []
    for label, row in zip(labels, counts, strict=True):
        cells = [f"<th>{escape(label)}</th>"]
        for count in row:
            share = count / max(1, sum(row))
            ink = "white" if share > 0.55 else "black"
            colours = f"background:rgb(9 80 170 / {share:.2f});color:{ink}"
            cells.append(f'<td style="{colours}">{count or "·"}</td>')
        rows.append("".join(cells))
    kind = "confusion turned" if max(map(len, labels)) > 3 else "confusion"
    return _frame(kind, ["true ↓ predicted →", *labels], rows)


def _frame(kind: str, header: Sequence[str], rows: Sequence[str]) -> str:
    head = "".join(f"<th>{escape(cell)}</th>" for cell in header)
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return (
        f'<div class="scroll"><table class="{kind}"><thead><tr>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table></div>"
    )


def _image(svg: bytes, description: str) -> str:
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{b64encode(svg).decode()}">'
