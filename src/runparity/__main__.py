from runparity._cli.main import main

main(prog_name="runparity")
