from estilab.cli import main

main()
