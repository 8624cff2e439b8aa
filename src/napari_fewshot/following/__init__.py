"""Following a labelled structure from plane to plane, through a volume or a film."""
