"""Run the command as `python -m napari_fewshot`."""

from napari_fewshot.cli import main

main(prog_name="fewshot")
