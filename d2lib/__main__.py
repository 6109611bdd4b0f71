from d2lib.cli import main

main()
