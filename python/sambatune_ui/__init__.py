"""The web UI for the run folders of `sambatune`. It needs neither PyTorch nor the compiler."""
