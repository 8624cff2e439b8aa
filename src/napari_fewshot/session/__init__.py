"""The annotation loop, without a window: predict, review the worst, correct, improve."""
