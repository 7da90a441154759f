"""The Python interface. The package's `__init__` loads each name from here when it is first used."""
