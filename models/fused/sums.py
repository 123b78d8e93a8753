"""Regroups the additions that autograd makes one step at a time.

A weight that is used at every step gets its gradient as a chain of sums of outer products. As one
sum node, that is a single matrix product. Likewise x W₁ + h W₂ needs only one set of accumulators.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from models.fused.folds import contract
from models.fused.graph import Node, View, ancestors, identity, literal

type _Pair = tuple[View, View]
_FEW = 4  # this many addends are cheaper as elementwise arithmetic than as a loop


def count_uses(nodes: Sequence[Node], outputs: Sequence[View]) -> Counter[Node]:
    """How often each node is read."""
    return Counter(view.node for views in (outputs, *(n.args for n in nodes)) for view in views)


def regroup_sums(outputs: Sequence[View]) -> None:
    """Rewrite the graph in place, so that it gives the same outputs but for rounding."""
    nodes = ancestors(outputs)
    uses, absorbed = count_uses(nodes, outputs), set[Node]()
    for node in reversed(nodes):
        if node.op != "add" or node in absorbed:
            continue
        pairs, addends = list[_Pair](), list[View]()
        pending = list(node.args)
        while pending:
            view = pending.pop()
            term = view.node
            op = term.op if uses[term] == 1 and view.is_whole else None
            if op == "add":
                absorbed.add(term)
                pending += term.args
            elif op == "sum":
                pairs += zip(term.args[::2], term.args[1::2], strict=True)
            elif op == "mul" and len(term.shape) > 1 and _is_outer(*term.args):
                pairs.append((_single(term.args[0]), _single(term.args[1])))
            else:
                addends.append(view)
        if len(addends) > _FEW:
            pairs, addends = pairs + [_as_pair(each, uses) for each in addends], []
        if pairs:
            pairs = _factor([(b, a) for a, b in _factor([(b, a) for a, b in pairs])])
            total = sum(addends, contract(pairs)).expand(node.shape)
            made = (total.node.op, total.node.args, total.node.detail)
            same = total.is_whole and total.node.args
            if total.node is not node:
                node.op, node.args, node.detail = made if same else ("copy", (total,), None)


def _is_outer(a: View, b: View) -> bool:
    return not (a.is_whole or b.is_whole)


def _single(view: View) -> View:
    """With a last axis of size 1, to be summed over."""
    return view.reindex((*view.shape, 1), identity(view.shape))


def _as_pair(view: View, uses: Counter[Node]) -> _Pair:
    if view.node.op == "mul" and uses[view.node] == 1 and view.is_whole:
        return _single(view.node.args[0]), _single(view.node.args[1])
    return _single(view), literal(1, (*view.shape, 1))


def _factor(pairs: list[_Pair]) -> list[_Pair]:
    """a b₁ + a b₂ + … = a (b₁ + b₂ + …), which is less work where the b are broadcast."""
    by_factor = defaultdict(list)
    for a, b in pairs:
        by_factor[a].append(b)
    factored = []
    for a, others in by_factor.items():
        if len(others) > 1 and a.number is None:
            others = [contract((_single(b), literal(1, (1,))) for b in others).expand(a.shape)]
        factored += [(a, b) for b in others]
    return factored
