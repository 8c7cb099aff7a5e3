"""The native front: the warm part of the launch path in C++, built on first import where a compiler exists."""
