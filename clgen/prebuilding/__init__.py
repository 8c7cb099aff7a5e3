"""Builds kernels in parallel while a program runs on. A model's first step meets a hundred, one after another."""
