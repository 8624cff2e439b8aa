"""Conditional Point Sparsification. Equation and section numbers are those of the CPS paper."""
