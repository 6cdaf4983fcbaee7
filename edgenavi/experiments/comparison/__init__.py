"""Methods by seeds: the paper's table, curves and ablation."""
