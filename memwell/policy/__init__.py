"""The rules of the product, as pure functions. Nothing here does I/O."""
