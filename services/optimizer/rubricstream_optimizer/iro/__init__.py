"""Optimizers of prompts, and the environments that they run in. The primitives are in `rubricstream.iro`."""
