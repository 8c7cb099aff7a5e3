"""LSTM and GRU: one cell, a sequence of them, and whole layers."""
