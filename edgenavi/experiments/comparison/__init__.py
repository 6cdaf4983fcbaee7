"""Comparisons of methods over several seeds, which give the paper's table, curves and ablation."""
