"""Flows on a whole data set as it is: `export`, `import_matrix`, `info` and `verify`."""
