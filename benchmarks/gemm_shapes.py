"""The large products of the training steps in `cases/training.py`, and a square one."""

# Rows, columns, depth, and for each factor whether it is stored as it is (N) or transposed (T).
SHAPES = [
    (4096, 4096, 4096, "NN"),
    # ViT-B/16 at batch 64: forward, input gradient, weight gradient
    (12608, 2304, 768, "NT"),
    (12608, 3072, 768, "NT"),
    (12608, 768, 3072, "NN"),
    (3072, 768, 12608, "TN"),
    # GPT-2 at 8 × 512 tokens, likewise, and its vocabulary
    (4096, 3072, 768, "NN"),
    (4096, 768, 3072, "NT"),
    (768, 3072, 4096, "TN"),
    (4096, 50257, 768, "NT"),
]
