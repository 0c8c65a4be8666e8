from grape_cli.cli import main

if __name__ == "__main__":
    main()
