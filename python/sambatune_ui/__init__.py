"""The web UI for the run folders of `sambatune`. It needs neither PyTorch nor the compiler.

Only the command is public: every name in the package is internal.
"""
