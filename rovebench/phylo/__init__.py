"""Trees, trait matrices and tree inference. Imports no torch."""
