/* Where a byte lies in a tile of local memory. Lines whose pitch is a power of two would share their banks, so they
   exchange their chunks of 16 bytes in a pattern that repeats after eight lines. */
static __attribute__((always_inline)) uint clgen_place(const uint line, const uint byte, const uint pitch) {
  return line * pitch + (pitch & (pitch - 1) ? byte : byte ^ line % 8 * pitch / 128 * 16);
}
