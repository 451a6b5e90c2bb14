"""The integer program: its operations, its overflow proof, and the Python that runs it."""
