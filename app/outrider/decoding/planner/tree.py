"""One round's guesses. A node's survival is the chance that it and all before it are accepted."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush

from outrider.decoding.planner.acceptance import Scored
from outrider.decoding.records import Origin, Proposal

_LEAST_SURVIVAL = 0.01  # a guess with less is not worth our own time, even in a row that is free
_LEAST_PARENT = 0.1  # nor is it worth looking for candidates after one with less than this
_DISCOUNT = 1.1  # a power: chances have errors, and the guesses that look best are the overrated ones


@dataclass(slots=True, eq=False)
class GuessNode:
    path: tuple[int, ...] = ()  # the guesses from the text to here
    survival: float = 1.0
    origin: Origin = Origin.MAIN
    # The candidates for the next token.
    copies: list[Scored] = field(default_factory=list)
    drafted: list[Scored] = field(default_factory=list)


class GuessTree:
    """Grows likeliest first. No node is likelier than its parent, so any first few make the best tree."""

    def __init__(self, size: int, depth: int, branches: int, end_tokens: Container[int]) -> None:
        self.root = GuessNode()
        self.nodes = {self.root.path: self.root}  # by path, from the root on
        self.depth, self.can_branch = depth, branches > 1
        self._size, self._spare_branches, self._end_tokens = size, branches - 1, end_tokens
        self._frontier: list[tuple[float, tuple[int, ...], Origin]] = []  # a heap of candidates
        self._parents: set[tuple[int, ...]] = set()

    def __len__(self) -> int:
        return len(self.nodes) - 1

    @property
    def room(self) -> int:
        return self._size - len(self)

    def grow(self) -> Iterator[GuessNode]:
        """Yields each node that is worth having children, for the caller to give it candidates."""
        node: GuessNode | None = self.root
        while node and self.room:
            if len(node.path) < self.depth and node.survival > _LEAST_PARENT:
                yield node
            for each in node.drafted or node.copies:
                survival = node.survival * each.chance**_DISCOUNT
                if (
                    survival > _LEAST_SURVIVAL and each.token not in self._end_tokens
                ):  # nothing follows an end
                    heappush(self._frontier, (-survival, (*node.path, each.token), each.origin))
            node = self._add_likeliest()

    def _add_likeliest(self) -> GuessNode | None:
        while self._frontier:
            negated, path, origin = heappop(self._frontier)
            opens_branch = path[:-1] in self._parents
            if path not in self.nodes and self._spare_branches >= opens_branch:
                self._spare_branches -= opens_branch
                self._parents.add(path[:-1])
                node = self.nodes[path] = GuessNode(path, -negated, origin)
                return node
        return None

    def survivals(self) -> list[float]:
        return [node.survival for node in self.nodes.values()][1:]

    def along(self, tokens: Sequence[int]) -> Iterator[tuple[GuessNode, int]]:
        """Each of the tokens that came, with the node before it: an empty one beyond what was foreseen."""
        for place, token in enumerate(tokens):
            yield self.nodes.get(tuple(tokens[:place])) or GuessNode(), token

    def proposal(self, rows: int) -> Proposal:
        """The likeliest guesses that fit: the chain of first children, then the leaves, then padding."""
        chain: list[GuessNode] = []
        leaves: list[GuessNode] = []
        for node in list(self.nodes.values())[1 : rows + 1]:
            (chain if node.path[:-1] == (chain[-1].path if chain else ()) else leaves).append(node)
        nodes = chain + leaves
        places = {node.path: place for place, node in enumerate(nodes)}
        tokens, parents = (
            [node.path[-1] for node in nodes],
            [places.get(node.path[:-1], -1) for node in nodes],
        )
        origins = tuple([node.origin for node in nodes])
        return Proposal(tokens, parents, origins, rows - len(nodes), leaves=len(leaves))
