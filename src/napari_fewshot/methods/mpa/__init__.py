"""Multi-view Progressive Adaptation. Equation, section and table numbers are those of the MPA paper."""
