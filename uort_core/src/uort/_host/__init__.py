"""The machine: operating system, processors and shared libraries. Imports no other layer."""
