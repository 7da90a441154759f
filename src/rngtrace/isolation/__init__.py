"""Keep rngtrace's own use of the standard library apart from the program's mocks and modules."""
