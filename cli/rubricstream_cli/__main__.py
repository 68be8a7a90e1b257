from rubricstream_cli.main import program

program()
