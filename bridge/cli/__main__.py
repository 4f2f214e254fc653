from nreal_observer.bridge.cli.main import main

if __name__ == "__main__":
    main()
