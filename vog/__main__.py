from vog.cli import main

main()
