from napari_fewshot.cli import main

main(prog_name="fewshot")
