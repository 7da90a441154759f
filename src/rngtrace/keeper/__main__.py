from rngtrace.isolation.own_imports import own_imports

with own_imports():
    from rngtrace.keeper.server import main

    main()
