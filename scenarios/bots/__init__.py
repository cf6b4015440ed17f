"""Melting Pot's bots, which are TensorFlow SavedModels, run in torch.

`saved_model` reads the file, `tracing` turns one of its functions into a batched `program` with
the help of `ops`, and `model` is the result's interface.
"""
