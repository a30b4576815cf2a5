"""How well raters agree."""

import numpy as np


def cronbach_alpha(items: np.ndarray, raters: np.ndarray, ratings: np.ndarray) -> float | None:
    """Cronbach's alpha from one rating a row, or None where it is undefined.

    This is Hoyt's form, 1 - MS(residual) / MS(items) in an analysis of variance by item and rater. It
    equals the textbook formula where everybody rated everything, and it also holds where they did not.
    """
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import connected_components
    from scipy.sparse.linalg import lsqr

    items, raters = (np.unique(codes, return_inverse=True)[1] for codes in (items, raters))
    rows, item_count = len(ratings), items.max() + 1
    effects = np.c_[items, item_count + raters].ravel()
    counts = np.bincount(effects)
    design = csr_matrix((counts[effects] ** -0.5, effects, np.arange(0, 2 * rows + 1, 2)))
    panels = connected_components(design.T @ design, directed=False)[0]
    item_freedom, residual_freedom = item_count - panels, rows - len(counts) + panels
    if item_freedom < 1 or residual_freedom < 1:
        return None

    centred = ratings - (np.bincount(raters, ratings) / np.bincount(raters))[raters]
    residual = np.square(centred - design @ lsqr(design, centred, atol=1e-12, btol=1e-12)[0]).sum()
    between = np.square(centred).sum() - residual
    if between <= 1e-12 * np.square(ratings).sum():
        return None
    return float(1 - (residual / residual_freedom) / (between / item_freedom))
