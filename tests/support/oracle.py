"""A reference float64 scan and vote, written from the definitions. It shares no code with the engine."""

import math


def is_tied(a, b):
    return abs(a - b) <= 1e-9 * min(a, b) + 1e-12


def compute_distance(query, case, local, weights, power=2, missing=None):
    """Return the global distance.

    `local` maps an attribute to a function (query value, case value) -> distance. `missing` maps it to the similarity
    of a case without a value.
    """
    terms = []
    for name, value in query.items():
        weight = weights.get(name, 1)
        if value is None or weight <= 0:
            continue
        if case.get(name) is None:
            terms.append((weight, 1 - (missing or {}).get(name, 0)))
        else:
            terms.append((weight, local[name](value, case[name])))
    if power == math.inf:
        return max(weight * term for weight, term in terms) / max(weight for weight, _ in terms)
    return (sum(weight * term**power for weight, term in terms) / sum(weight for weight, _ in terms)) ** (1 / power)


def group_ties(scored):
    """Group (id, distance) pairs, which must be in tie order, by equal distance, nearest first."""
    index_by_id = {id: index for index, (id, _) in enumerate(scored)}
    groups = []
    for pair in sorted(scored, key=lambda pair: pair[1]):
        if groups and is_tied(groups[-1][0][1], pair[1]):
            groups[-1].append(pair)
        else:
            groups.append([pair])
    return [sorted(group, key=lambda pair: index_by_id[pair[0]]) for group in groups]


def find_nearest(scored, k):
    """Return the k nearest (id, distance) pairs."""
    return [pair for group in group_ties(scored) for pair in group][:k]


def find_voters(scored, k):
    """Return (id, distance, share of the k ranks) for each voter."""
    voters = []
    for group in group_ties(scored):
        if k > 0:
            voters += [(id, distance, min(1, k / len(group))) for id, distance in group]
        k -= len(group)
    return voters


def compute_vote(voters, solutions):
    """Return the distance-weighted vote on (label, number) solutions: the label, and the mean number of its voters."""
    if not voters or is_tied(voters[0][1], 1):
        return None
    exact_matches = [(id, share) for id, distance, share in voters if distance <= 1e-12]
    weights = exact_matches or [(id, share / distance) for id, distance, share in voters]
    total = sum(weight for _, weight in weights)
    shares = {}
    for id, weight in weights:
        shares[solutions[id][0]] = shares.get(solutions[id][0], 0) + weight / total
    label = next(label for label, share in shares.items() if is_tied(share, max(shares.values())))
    winners = [(solutions[id][1], weight) for id, weight in weights if solutions[id][0] == label]
    return label, sum(value * weight for value, weight in winners) / sum(weight for _, weight in winners)
