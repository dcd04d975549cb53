from pairsmith.cli.main import main

main()
