from linkr_dagster.cli.main import main

main()
