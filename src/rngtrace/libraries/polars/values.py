from rngtrace.libraries.pandas.values import read as read
