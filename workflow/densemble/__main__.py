from densemble.cli import main

main()
