from rovebench.cli.app import main

main()
