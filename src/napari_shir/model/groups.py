"""Sums, means and softmaxes over the rows of each group, such as the views of each path.

`group` holds each row's group, and no group is empty. torch-geometric has the same functions, but
importing it takes longer than a search.
"""

from torch import Tensor


def group_sum(rows: Tensor, group: Tensor) -> Tensor:
    """Add up each group's rows: rows × … → groups × …."""
    return _zeros(rows, group).scatter_add_(0, _for_each_value(group, rows), rows)


def group_mean(rows: Tensor, group: Tensor) -> Tensor:
    """Average each group's rows: rows × … → groups × …."""
    sums = group_sum(rows, group)
    return sums / _for_each_value(group.bincount().to(sums.dtype), sums)


def group_softmax(scores: Tensor, group: Tensor) -> Tensor:
    """Turn one score for each row into weights that sum to 1 in each group."""
    own = scores.detach()
    highest = _zeros(own, group).scatter_reduce_(0, group, own, "amax", include_self=False)
    weights = (scores - highest.index_select(0, group)).exp()
    return weights / group_sum(weights, group).index_select(0, group)


def _zeros(rows: Tensor, group: Tensor) -> Tensor:
    return rows.new_zeros(int(group.max()) + 1, *rows.shape[1:])


def _for_each_value(by_row: Tensor, rows: Tensor) -> Tensor:
    return by_row.view(-1, *[1] * (rows.dim() - 1)).expand_as(rows)
