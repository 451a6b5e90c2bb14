"""A politree as hierarchical rules: one for each leaf, in depth-first order."""

from collections.abc import Iterator

from inkloop.base.arrays import Matrix
from inkloop.trainer.controller.chain import Chain
from inkloop.trainer.controller.rules import (
    FuzzySet,
    Rule,
    RuleBase,
    fuzzy_set,
    in_units,
    rule_base,
)
from inkloop.trainer.politree.tree import Politree


def tree_rules(tree: Politree, values: Matrix, chain: Chain) -> RuleBase:
    inputs = chain.features
    roots = [number for number, cell in enumerate(tree.cells) if cell.parent is None]
    singletons = dict(zip(tree.leaves, values, strict=True))

    def below(number: int, path: tuple[tuple[FuzzySet, ...], ...]) -> Iterator[Rule]:
        splits, domain = tree.cells[number].splits, tree.domains[number]
        pairs = [
            [
                fuzzy_set(inputs, i, tree.shape, domain.centre[i], domain.half_width[i] / slope)
                for slope in (-tree.slope, tree.slope)
            ]
            for i in splits
        ]
        for partition in range(2 ** len(splits)):
            conditions = (*path, tuple(pair[partition >> k & 1] for k, pair in enumerate(pairs)))
            if (number, partition) in tree.children:
                yield from below(tree.children[number, partition], conditions)
            else:
                held = in_units(chain.actions, singletons[number, partition][None])
                yield Rule(conditions, held, weight=1 / len(roots))

    rules = tuple(rule for root in roots for rule in below(root, ()))
    return rule_base(chain, rules, cut=tree.cut)
