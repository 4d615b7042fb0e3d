"""From one Newick statement to a `Tree`, through DendroPy."""

import itertools
import math
import re
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import dendropy
import numpy as np
from dendropy.utility.error import DataParseError

from rovebench.errors import InputError, listing
from rovebench.names import repeated_names
from rovebench.phylo.io.nexus import QUOTED, quoted
from rovebench.phylo.tree import Tree

_MOST_NODES = 3_000_000
_LONGEST_NAME = 100_000
_LARGE = 2**18  # characters

_LABEL = re.compile(rf"""(?<=[(,)])\s*+(?:({QUOTED})|([^\s(),:'][^(),:\n]*))""")
_QUOTED_LABEL = re.compile(rf"(?<=[(,)])\s*+(?:{QUOTED})")
_UNNAMED_LEAF = re.compile(r"[(,]\s*[,):]")
_DECIMAL_COMMA = re.compile(r":\s*-?\d+,\s*\d+(?:[eE][-+]?\d+)?\s*[,)]")
_recursion_limit_lock = threading.Lock()


class _Node(dendropy.Node):
    def add_child(self, node: dendropy.Node) -> None:
        # DendroPy first searches the siblings, which is quadratic in the size of a polytomy.
        node._parent_node = self
        self._child_nodes.append(node)


class _Tree(dendropy.Tree):
    @classmethod
    def node_factory(cls, **options: object) -> _Node:
        return _Node(**options)


def parse_statement(statement: str, translation: Mapping[str, str]) -> Tree:
    """Parse a tree that has neither comments nor its semicolon, renaming leaves as told."""
    depth = _checked_depth(statement)
    try:
        with _room_to_recurse(depth):
            parsed = _Tree.get(
                data=_LABEL.sub(_quote_label, statement) + ";",
                schema="newick",
                suppress_leaf_node_taxa=True,
            )
    except DataParseError as error:
        raise InputError(
            f"The tree is not valid Newick: {error.message}. Put names that hold punctuation in "
            "single quotes, and end each tree with ';'."
        ) from None
    tree = _flattened(parsed)
    if translation:
        known = {*translation, *translation.values()}
        if stray := [name for name in tree.taxa if name.isdigit() and name not in known]:
            raise InputError(f"No taxon has the number {listing(stray)}. Add it to TRANSLATE.")
        tree = tree.renamed(translation)
    require_distinct(tree.taxa)
    return tree


def require_distinct(taxa: Iterable[str]) -> None:
    if repeats := repeated_names(taxa):
        names = listing(" = ".join(dict.fromkeys(group)) for group in repeats)
        raise InputError(f"These taxa appear more than once: {names}. Keep one of each.")


def _quote_label(label: re.Match[str]) -> str:
    # DendroPy wants single quotes around spaces, but ete and people leave them out. The space
    # added here and stripped later keeps it from taking a name such as ',' for punctuation.
    if label[1] and label[1][0] == "'":
        return f"' {label[1][1:]}"
    return quoted(f" {label[1][1:-1] if label[1] else label[2]}")


def _checked_depth(statement: str) -> int:
    """Return how deep the tree nests, and refuse what DendroPy would misread."""
    if not statement.startswith("("):
        raise InputError(
            f"Expected a tree that starts with '(', but found {statement[:40]!r}. Give a Newick "
            "or NEXUS file, with any notes in [square brackets]."
        )
    if max(map(statement.count, ",(")) > _MOST_NODES:
        raise InputError(
            f"The tree has more than {_MOST_NODES:,} leaves or clades. Prune it first."
        )
    if len(statement) > _LONGEST_NAME * (statement.count(",") + 1):
        raise InputError("The tree's names are far too long. Check that it is the right file.")
    if len(statement) > _LARGE:  # DendroPy would take a minute to reach a flood's end
        labels = itertools.islice(_LABEL.finditer(statement), 20_000)
        leaves = (label for label in labels if statement[label.start() - 1] != ")")
        names = Counter(leaf[0].strip() for leaf in leaves)
        require_distinct(name for name, count in names.items() if count > 1 for _ in range(2))
    skeleton = _QUOTED_LABEL.sub("x", statement)
    codes = np.frombuffer(skeleton.encode(errors="replace"), np.uint8)
    brackets = codes[(codes == ord("(")) | (codes == ord(")"))]
    levels = np.cumsum(np.where(brackets == ord("("), 1, -1))
    if levels[-1] != 0:
        raise InputError(
            f"The tree has {skeleton.count('(')} '(' but {skeleton.count(')')} ')'. "
            "Check that the file is complete and that every quote is closed."
        )
    if levels[:-1].min() <= 0:
        raise InputError("The tree goes on after its outermost ')'. End each tree with ';'.")
    if _UNNAMED_LEAF.search(skeleton):
        raise InputError("A leaf has no name. Name it, or remove the stray comma.")
    if comma := _DECIMAL_COMMA.search(skeleton):
        raise InputError(
            f"The branch length {comma[0][1:-1]!r} has a decimal comma, which Newick takes as "
            "the start of another leaf. Write lengths with decimal points."
        )
    return int(levels.max())


@contextmanager
def _room_to_recurse(depth: int) -> Iterator[None]:
    # DendroPy takes one Python frame a level. Such frames use no C stack.
    with _recursion_limit_lock:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + depth)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


def _flattened(parsed: dendropy.Tree) -> Tree:
    """Number the nodes, and merge each that has a single child into that child."""
    nodes = list(parsed.postorder_node_iter())
    leaves = [node for node in nodes if node.is_leaf()]
    taxa = tuple((leaf.label or "").strip() for leaf in leaves)
    if not all(taxa):
        raise InputError("A leaf has an empty name. Name it or remove it.")

    number = {id(leaf): index for index, leaf in enumerate(leaves)}
    parents = [-1] * len(leaves)
    lengths = [0.0] * len(leaves)
    for node in nodes:
        children = [number[id(child)] for child in node.child_nodes()]
        if len(children) == 1:
            number[id(node)] = children[0]
        elif children:
            number[id(node)] = len(parents)
            for child in children:
                parents[child] = len(parents)
            parents.append(-1)
            lengths.append(0.0)
        lengths[number[id(node)]] += math.nan if node.edge.length is None else node.edge.length
    lengths[-1] = 0.0
    measured = len(parents) > 1 and all(map(math.isfinite, lengths))
    return Tree(taxa, np.array(parents, dtype=np.int64), np.array(lengths) if measured else None)
