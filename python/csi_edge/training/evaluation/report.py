"""One HTML file that needs nothing beside it, and runs no script."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from html import escape
from typing import Any

from csi_edge.training.evaluation import charts, tables
from csi_edge.training.evaluation.comparison import Comparison
from csi_edge.training.evaluation.results import FoldResult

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
.confusion thead th:not(:first-child) { writing-mode: vertical-rl; text-align: end; }
.confusion thead th:first-child { vertical-align: bottom; font-weight: normal; color: #57606a; }
.scroll { overflow-x: auto; }
.pair { display: flex; flex-wrap: wrap; gap: 0 3rem; }
.pair > div { max-width: 100%; }
.caution { background: #fff6dd; border-left: 4px solid #d4a72c; padding: .4rem .8rem; }
"""


def render_report(comparison: Comparison) -> str:
    document = comparison.document
    results = document["results"]
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>csi-eval: {escape(document['data'])}</title><style>{STYLE}</style>",
        f"<h1>Model comparison</h1><p>{escape(tables.describe(document))}.</p>",
        *(f'<p class="caution">Caution: {escape(text)}.</p>' for text in document["cautions"]),
        _table(tables.overview(results)),
        "<p>Latency is one window through the network in PyTorch, without preprocessing.</p>",
        "<h2>Degraded test windows</h2>",
        _image(charts.degradation_curves(results), "Accuracy under four degradations"),
        *(
            _section(result, comparison.folds[result["name"]], document["labels"])
            for result in results
        ),
    ]
    return "\n".join(parts)


def _section(result: dict[str, Any], folds: list[FoldResult], labels: Sequence[str]) -> str:
    parts = [
        f"<h2>{escape(result['name'])}</h2>",
        '<div class="pair"><div><h3>Confusion, all folds</h3>',
        _confusion(result["confusion"], labels),
        "</div><div><h3>Classes</h3>",
        _table(tables.per_class(result)),
        "</div></div><h3>Folds</h3>",
        _table(tables.recall_by_fold([result], labels)),
        "<h3>Learning curves, a line for each fold</h3>",
        _image(charts.learning_curves(folds), "Loss and accuracy by epoch"),
    ]
    # XML has no way to write a control character.
    if views := [
        replace(v, label="".join(filter(str.isprintable, v.label))) for v in folds[0].gates
    ]:
        parts += [
            f"<h3>Gate weights over test windows of {escape(folds[0].name)}</h3>",
            _image(charts.gate_weights(views), "The temporal gate over CSI heat maps"),
        ]
    return "\n".join(parts)


def _table(table: tables.Table) -> str:
    rows = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in table.rows)
    return _frame("scores", table.header, list(rows))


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
    return _frame("confusion", ["true ↓ predicted →", *labels], rows)


def _frame(kind: str, header: Sequence[str], rows: Sequence[str]) -> str:
    head = "".join(f"<th>{escape(cell)}</th>" for cell in header)
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return (
        f'<div class="scroll"><table class="{kind}"><thead><tr>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table></div>"
    )


def _image(svg: bytes, description: str) -> str:
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{b64encode(svg).decode()}">'
