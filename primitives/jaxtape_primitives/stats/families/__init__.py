"""What is particular to each univariate family, grouped by the functions that they share."""
