"""The shipped model: VOGNet's two transformers, on the things of a sentence and a frozen detector's boxes."""
