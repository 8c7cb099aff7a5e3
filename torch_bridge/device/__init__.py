"""The device as torch sees it: tensors, storages, transfers and generators."""
