"""Episodes, graphs, words and metrics: the vocabulary of vision-language navigation."""
