"""One module per command. Each imports NumPy, pandas and the library only once it runs."""
