"""The inner loops of the search for splits."""

import numpy as np

from nidt.training.compiling import kernel


@kernel
def bin_values(values: np.ndarray, edges: np.ndarray, codes: np.ndarray) -> None:
    """Count the edges below each value; there are 256, padded with infinity. Missing is -1."""
    for i in range(len(values)):
        code = 0
        for shift in range(7, -1, -1):
            code += (edges[code + (1 << shift) - 1] < values[i]) << shift
        codes[i] = -1 if np.isnan(values[i]) else code


@kernel
def rank_values(cells: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Each cell's place among the distinct values, and -1 if it is missing. `order` sorts the cells."""
    ranks, rank, previous = np.empty(len(cells), np.int32), -1, np.nan
    for row in order:
        if cells[row] != previous:
            rank, previous = rank + 1, cells[row]
        ranks[row] = -1 if np.isnan(cells[row]) else rank
    return ranks


@kernel
def merge_codes(codes: np.ndarray, count: np.ndarray, mass: np.ndarray, n_groups: int) -> None:
    """Merge each column's neighbouring codes, in place, into groups of about equal count.

    Missing becomes group `n_groups`. `mass` is scratch, one longer than the codes go.
    """
    group_of = np.empty(len(mass), np.int32)
    for j in range(len(codes)):
        column = codes[j]
        mass[:] = 0.0
        for i in range(len(column)):
            mass[column[i] + 1] += count[i]
        total, present = 0.0, 0
        for code in range(1, len(mass)):
            total += mass[code]
            present += mass[code] > 0
        group, filled = 0, 0.0
        for code in range(1, len(mass)):
            group_of[code] = min(group, n_groups - 1)
            if mass[code] > 0:
                filled += mass[code]
                present -= 1
                spare = n_groups - group
                if present < spare or filled * spare >= total * (1 - 1e-9):
                    group, total, filled = group + 1, total - filled, 0.0
        group_of[0] = n_groups
        for i in range(len(column)):
            column[i] = group_of[column[i] + 1]


@kernel
def weighted_block(
    design: np.ndarray, columns: np.ndarray, center: np.ndarray, weight: np.ndarray, descent: np.ndarray
) -> np.ndarray:
    """Rows whose products give the Gram sums: [sqrt(w) * (z - center), descent / sqrt(w)]."""
    size = len(columns)
    block = np.empty((len(design), size + descent.shape[1]))
    for i in range(len(design)):
        root = np.sqrt(weight[i])
        for a in range(size):
            block[i, a] = root * (design[i, columns[a]] - center[a])
        for k in range(descent.shape[1]):
            block[i, size + k] = descent[i, k] / root
    return block


@kernel
def gradient_sums(
    block: np.ndarray, count: np.ndarray, sizes: np.ndarray, groups: np.ndarray, n_groups: int
) -> np.ndarray:
    """Running sums, over each column's groups, of the count and of the formula's gradient.

    The formula's responses are those fitted on sizes[0] columns. Shape (columns, groups, sums).
    """
    lead, size, n_responses = sizes[0], block.shape[1] - len(sizes), 0
    for r in range(len(sizes)):
        n_responses += sizes[r] == lead
    width = 1 + n_responses * lead
    padded = (width + 15) // 16 * 16  # whole vector registers, with no slow remainder loop
    sums, row = np.zeros((len(groups), n_groups, padded)), np.zeros(padded)
    for i in range(len(block)):
        row[0] = count[i]
        for r in range(n_responses):
            for a in range(lead):
                row[1 + r * lead + a] = block[i, a] * block[i, size + r]
        for j in range(len(groups)):
            target = sums[j, groups[j, i]]
            for a in range(padded):
                target[a] += row[a]
    for j in range(len(groups)):
        for group in range(1, n_groups):
            for a in range(width):
                sums[j, group, a] += sums[j, group - 1, a]
    return sums[:, :, :width]


@kernel
def largest_drifts(counts: np.ndarray, gradients: np.ndarray, min_leaf: float, tie: float) -> np.ndarray:
    """From running sums over each column's groups, its largest drift at a cut that is allowed."""
    (n_columns, n_groups, width), total = gradients.shape, counts[0, -1]
    largest = np.full(n_columns, -np.inf)
    for j in range(n_columns):
        # Missing values can join either side, which may be what makes a cut allowed.
        has_missing = counts[j, -2] < total * (1 - tie)
        for group in range(n_groups - 1):
            count = counts[j, group]
            if min(count, total - count) >= min_leaf * (1 - tie) or (has_missing and count > 0):
                share, squares = count / total, 0.0
                for a in range(width):
                    squares += (gradients[j, group, a] - share * gradients[j, -1, a]) ** 2
                largest[j] = max(largest[j], squares / max(share * (1 - share), 1e-12))
    return largest


@kernel
def group_grams(block: np.ndarray, groups: np.ndarray, n_groups: int, size: int) -> np.ndarray:
    """The first `size` rows of block'block for each group, shape (groups, size, width)."""
    width = block.shape[1]
    ends = np.zeros(n_groups + 1, np.int64)
    for i in range(len(groups)):
        ends[groups[i] + 1] += 1
    for group in range(n_groups):
        ends[group + 1] += ends[group]
    order = np.empty(len(groups), np.int64)
    for i in range(len(groups)):
        order[ends[groups[i]]] = i
        ends[groups[i]] += 1
    grams = np.zeros((n_groups, size, width))
    buffer, product = np.empty((256, width)), np.empty((width, width))
    start = 0
    for group in range(n_groups):
        while start < ends[group]:
            n_rows = min(ends[group] - start, 256)
            if n_rows * size < 16 or size == 1:  # too little work to pay for a call to BLAS
                for i in range(start, start + n_rows):
                    for a in range(size):
                        for b in range(width):
                            grams[group, a, b] += block[order[i], a] * block[order[i], b]
            else:
                for i in range(n_rows):
                    source, copy = block[order[start + i]], buffer[i]
                    for b in range(width):
                        copy[b] = source[b]
                np.dot(buffer[:n_rows].T, buffer[:n_rows], product)
                for a in range(size):
                    for b in range(width):
                        grams[group, a, b] += product[a, b]
            start += n_rows
    return grams


@kernel
def cut_gains(
    grams: np.ndarray, order: np.ndarray, cuts: np.ndarray, sizes: np.ndarray, ridge: float
) -> np.ndarray:
    """How much the squared error falls if order[:cut] and order[cut:] get a ridge fit each.

    Response r is fitted on the first sizes[r] columns, so one Cholesky factor serves them all.
    Column 0 is the intercept, which is not penalised. The systems lie along the last axis, which
    lets the processor factorise several at once:  [left of each cut | right of each cut | all].
    """
    size, width, n_cuts = grams.shape[1], grams.shape[2], len(cuts)
    n = 2 * n_cuts + 1
    system = np.empty((size, width, n))
    running = np.empty((len(order) + 1, width))
    for a in range(size):
        running[0] = 0.0
        for position in range(len(order)):
            source, before, after = grams[order[position], a], running[position], running[position + 1]
            for b in range(width):
                after[b] = before[b] + source[b]
        for b in range(a, width):
            entry, total = system[a, b], running[len(order), b]
            penalty = ridge if a == b and a > 0 else 0.0
            for c in range(n_cuts):
                entry[c] = running[cuts[c], b] + penalty
                entry[n_cuts + c] = total - running[cuts[c], b] + penalty
            entry[n - 1] = total + penalty

    inverse = np.empty((size, n))
    for a in range(size):
        for b in range(a, width):
            entry = system[a, b]
            for k in range(0, a - 1, 2):
                u0, v0, u1, v1 = system[k, a], system[k, b], system[k + 1, a], system[k + 1, b]
                for c in range(n):
                    entry[c] -= u0[c] * v0[c] + u1[c] * v1[c]
            if a % 2:
                u0, v0 = system[a - 1, a], system[a - 1, b]
                for c in range(n):
                    entry[c] -= u0[c] * v0[c]
            pivot = inverse[a]
            if b == a:
                for c in range(n):
                    pivot[c] = 1 / np.sqrt(entry[c]) if entry[c] > 0 else 0.0
            for c in range(n):
                entry[c] *= pivot[c]

    explained = np.zeros(n)
    for r in range(len(sizes)):
        for a in range(sizes[r] - 1, -1, -1):
            beta = system[a, size + r]
            for c in range(n):
                explained[c] += beta[c] * beta[c]
            if a > 0:  # the error falls by the penalised gain plus the penalty
                for b in range(a + 1, sizes[r]):
                    factor, solved = system[a, b], system[b, size + r]
                    for c in range(n):
                        beta[c] -= factor[c] * solved[c]
                for c in range(n):
                    beta[c] *= inverse[a, c]
                    explained[c] += ridge * beta[c] * beta[c]
    gains = np.empty(n_cuts)
    for c in range(n_cuts):
        gains[c] = explained[c] + explained[n_cuts + c] - explained[n - 1]
    return gains


@kernel
def best_cut(
    grams: np.ndarray,
    counts: np.ndarray,
    order: np.ndarray,
    margin: int,
    min_leaf: float,
    sizes: np.ndarray,
    ridge: float,
) -> tuple[float, int]:
    """The first best cut among those that leave `margin` groups and `min_leaf` rows on each side."""
    total, below, n_cuts = 0.0, 0.0, 0
    for group in order:
        total += counts[group]
    cuts = np.empty(len(order), np.int64)
    for at in range(1, len(order) - margin + 1):
        below += counts[order[at - 1]]
        if at >= margin and min(below, total - below) >= min_leaf:
            cuts[n_cuts] = at
            n_cuts += 1
    best_gain, best_at = -np.inf, 0
    if n_cuts:
        gains = cut_gains(grams, order, cuts[:n_cuts], sizes, ridge)
        for c in range(n_cuts):
            if gains[c] - 1e-9 * abs(gains[c]) > best_gain:
                best_gain, best_at = gains[c], cuts[c]
    return best_gain, best_at
