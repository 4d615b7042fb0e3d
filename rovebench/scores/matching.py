"""The best one-to-one matching of rows and columns, by shortest augmenting paths.

Scores become whole numbers whose low bits are free to hold a column's number. A step of the search
is then one pass over a row with no branch in it, which compiles to vector instructions.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from rovebench.phylo.engines.native.compiled import entry_point

Integers = NDArray[np.int64]

_ONE = 2.0**58  # a score of 1; prices and distances stay within a few of these
_FAR = 2**62


def best_matchings(matrices: Iterable[NDArray[np.float64]]) -> Iterator[list[float]]:
    """Yield the scores of each matrix's best matching. Every score must lie from 0 to 1."""
    gains = np.empty((0, 0), np.int64)
    for matrix in matrices:
        scores = matrix.T if len(matrix) > matrix.shape[1] else matrix
        rows, columns = scores.shape
        if gains.shape != scores.shape:  # fresh memory costs as much as the search
            gains = np.empty(scores.shape, np.int64)
        taken = 1 << columns.bit_length()  # the bit above a column's number
        np.multiply(scores, _ONE // (2 * taken), out=gains, casting="unsafe")
        gains *= 2 * taken
        prices = np.arange(columns)
        if rows == columns:  # then any first prices will do, and these shorten the search
            prices += (gains.max(axis=0, initial=0) // 3) & -2 * taken
        best_first = np.argsort(-gains.max(axis=1, initial=0), kind="stable")
        column_of = np.empty(rows, np.int64)
        _match(gains, best_first, prices, taken, column_of, np.empty((8, columns), np.int64))
        yield scores[np.arange(rows), column_of].tolist()


@entry_point
def _match(
    gains: Integers,
    order: Integers,
    prices: Integers,
    taken: int,
    column_of: Integers,
    room: Integers,
) -> None:
    """Add one row at a time. Each always holds a column of the greatest gain less price.

    A price ends in its column's number, and has the bit `taken` once the column has a row. So the
    least distance names its column, and of equally near ones a free one.
    """
    row_of, open_prices, distances, shorter = room[0], room[1], room[2], room[3]
    rows, offsets, columns, reached_at = room[4], room[5], room[6], room[7]  # of each step
    high_bits = -2 * taken
    for first in order:
        for column in range(len(prices)):
            distances[column], open_prices[column] = _FAR, prices[column]
        row, offset, step = first, 0, 0
        while True:
            nearest, own = _FAR, gains[row]
            for column in range(len(prices)):
                distance = min(distances[column], offset + open_prices[column] - own[column])
                shorter[column] = distance  # in place, this would be a masked store: far slower
                nearest = min(nearest, distance)
            distances, shorter = shorter, distances
            column = nearest & (taken - 1)
            rows[step], offsets[step] = row, offset
            columns[step], reached_at[step] = column, nearest & high_bits
            if not nearest & taken:
                break
            row = row_of[column]
            offset = nearest - prices[column] + gains[row, column]
            distances[column] = open_prices[column] = _FAR
            step += 1

        for earlier in range(step):
            prices[columns[earlier]] += reached_at[step] - reached_at[earlier]
        prices[columns[step]] += taken
        while step >= 0:  # back along the path: each column goes to the row that reached it
            column, source = columns[step], 0
            shortest = _FAR
            for earlier in range(step + 1):
                length = offsets[earlier] - gains[rows[earlier], column]
                if length < shortest:
                    shortest, source = length, earlier
            row_of[column], column_of[rows[source]] = rows[source], column
            step = source - 1
