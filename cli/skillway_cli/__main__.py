from skillway_cli.main import main

main()
