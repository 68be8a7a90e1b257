from rubricstream_cli.main import main

main(prog_name="rubricstream")
