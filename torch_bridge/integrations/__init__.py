"""One file for each other library that needs help to use the device."""
