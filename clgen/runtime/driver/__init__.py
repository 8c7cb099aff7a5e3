"""What drivers differ in: finding devices, their quirks, and building kernels."""
