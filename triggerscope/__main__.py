from triggerscope.cli.main import main

main()
