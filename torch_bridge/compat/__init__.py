"""Every private name of torch, and every replacement of a part of it. Each module gives its reason.

`private` has the names. `guard`, `generator`, `pinned_memory`, `bare_device`, `dlpack` and `storage_pointer` do for the
Python front what the native one does through torch's C++ interfaces.
"""
