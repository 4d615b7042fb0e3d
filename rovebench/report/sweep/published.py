"""The figures of Hunt and Pedersen (ACCV 2022): means and 95% intervals, as printed."""

PUBLISHED_NOTE = "Paper: as printed in Hunt and Pedersen 2022, for the paper's own photos."


def _figures(columns: tuple[tuple[str, str], ...], rows: str) -> dict[tuple[str, str, str], str]:
    return {
        (name.strip(), *column): cell.strip().replace(" ", " ± ")
        for name, *cells in (row.split("|") for row in rows.strip().splitlines())
        for column, cell in zip(columns, cells, strict=True)
        if cell.strip()
    }


def _both(first: str, second: str, scores: tuple[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple((group, score) for group in (first, second) for score in scores)


# By method, then split (or rank, or the part of the photo), then score.
PUBLISHED: dict[str, dict[tuple[str, str, str], str]] = {
    "table2": _figures(
        _both("specimen", "whole", ("top_1", "top_5")),
        "resnet18 | 90.9 1.2 | 99.1 1.2 | 99.1 0.3 | 99.9 0.3",
    ),
    "table3": _figures(
        _both("species", "genus", ("top_1", "top_5")),
        """
        resnet18        | 90.9 1.2 | 99.2 1.2 | 98.9 0.3 | 100 0.3
        resnet50        | 89.4 1.4 | 99.2 1.4 | 98.2 0.4 | 100 0.4
        efficientnet_b0 | 91.9 1.8 | 99.3 1.8 | 99.1 0.2 | 100 0.2
        """,
    ),
    "table4": _figures(
        _both("val", "test", ("nmi", "align_paper")),
        """
        random trees    |          | 15.8 0.9 |          | 6.6 0.5
        triplet         | 68.9 0.4 | 7.8 1.1  | 66.3 0.3 | 4.1 0.5
        margin          | 68.0 0.7 | 8.2 0.7  | 65.9 0.5 | 4.2 0.7
        lifted          | 55.0 0.6 | 10.5 0.7 | 56.0 1.1 | 4.9 0.8
        contrastive     | 66.7 0.5 | 8.5 1.0  | 65.4 0.5 | 4.5 0.6
        multisimilarity | 70.7 0.2 | 8.2 0.4  | 67.3 0.5 | 4.0 0.5
        proxynca        | 67.5 0.7 | 9.0 0.8  | 65.5 0.3 | 4.2 0.4
        arcface         | 66.9 0.9 | 8.5 0.4  | 64.8 0.5 | 4.1 0.4
        """,
    ),
    "table4-cub": _figures(
        (("test", "nmi"), ("test", "align_paper")),
        """
        random trees    |          | 21.9 0.2
        triplet         | 64.8 0.5 | 9.9 0.9
        margin          | 60.7 0.3 | 10.6 1.2
        lifted          | 34.8 3.0 | 15.9 2.0
        contrastive     | 59.0 1.0 | 11.0 1.2
        multisimilarity | 68.2 0.3 | 8.6 0.8
        proxynca        | 66.8 0.4 | 9.8 0.8
        arcface         | 67.5 0.4 | 9.8 0.8
        """,
    ),
}


def published_figure(table: str | None, method: str, group: str, score: str) -> str:
    return PUBLISHED.get(table or "", {}).get((method, group, score), "")
