"""Sparse tensors in the COO and compressed layouts. Their indices and values are dense tensors on the device."""
