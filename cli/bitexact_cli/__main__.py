from bitexact_cli.main import main

main()
