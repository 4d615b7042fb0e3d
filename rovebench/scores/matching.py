"""The best one-to-one matching of rows and columns, by shortest augmenting paths.

Scores become whole numbers whose low bits are free to hold a column's number. A step of the search
is then one pass over a row with no branch in it, which compiles to vector instructions.
"""

import numpy as np
from numpy.typing import NDArray

from rovebench.phylo.engines.native.compiled import entry_point

Integers = NDArray[np.int64]

_ONE = 2**57  # a score of 1
_MARKUP = _ONE >> 8  # about 0.004
_LIMIT = 8 * _ONE  # keeps the rough search from overflowing; the exact one stays below it
_FAR = 2**62


class Matcher:
    """Keeps its memory from one matrix to the next."""

    def __init__(self) -> None:
        self._room = np.empty(0, np.int64)

    def best(self, matrix: NDArray[np.float64]) -> list[float]:
        """Return the scores of the best matching. Every score must lie from 0 to 1."""
        scores = matrix.T if len(matrix) > matrix.shape[1] else matrix
        rows, columns = scores.shape
        if len(self._room) < scores.size:
            self._room = np.empty(scores.size, np.int64)
        gains = self._room[: scores.size].reshape(rows, columns)
        taken = 1 << columns.bit_length()  # the bit above a column's number
        np.multiply(scores, _ONE // (2 * taken), out=gains, casting="unsafe")
        gains *= 2 * taken
        best_first = np.argsort(-gains.max(axis=1, initial=0), kind="stable")
        prices, column_of = np.zeros(columns, np.int64), np.empty(rows, np.int64)
        steps = np.empty((8, columns), np.int64)
        # If every column gets a row, any first prices will do. Those of a rough search are good.
        if rows == columns:
            prices = gains.max(axis=0, initial=0) // 3
            _match(gains, best_first, prices, _MARKUP, taken, column_of, steps)
        _match(gains, best_first, prices, 0, taken, column_of, steps)
        return scores[np.arange(rows), column_of].tolist()


@entry_point
def _match(
    gains: Integers,
    order: Integers,
    prices: Integers,
    markup: int,
    taken: int,
    column_of: Integers,
    room: Integers,
) -> None:
    """Add one row at a time. Each always holds a column of the greatest gain less price.

    A price ends in its column's number, and has the bit `taken` once the column has a row. So the
    least distance names its column, and of equally near ones a free one. A markup on the
    columns that a search has passed keeps later ones away: far quicker, but no longer exact.
    """
    row_of, open_prices, distances, shorter = room[0], room[1], room[2], room[3]
    rows, offsets, columns, reached_at = room[4], room[5], room[6], room[7]  # of each step
    high_bits = -2 * taken
    for column in range(len(prices)):
        prices[column] = min(max(prices[column], 0), 2 * _ONE) & high_bits | column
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
            offset = min(max(nearest - prices[column] + gains[row, column], -_LIMIT), _LIMIT)
            distances[column] = open_prices[column] = _FAR
            step += 1

        back = step
        while back >= 0:  # along the path, each column goes to a row that reached it
            column = columns[back]
            length = reached_at[back] - (prices[column] & high_bits)
            while offsets[back] - gains[rows[back], column] != length:
                back -= 1
            row_of[column], column_of[rows[back]] = rows[back], column
            back -= 1
        for earlier in range(step + 1):
            column = columns[earlier]
            price = prices[column] + reached_at[step] - reached_at[earlier] + markup
            if abs(price) < _LIMIT:
                prices[column] = price
        prices[columns[step]] += taken
