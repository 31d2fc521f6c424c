"""Causal language models from transformers, as a prefill graph and a decode graph on one cache."""
