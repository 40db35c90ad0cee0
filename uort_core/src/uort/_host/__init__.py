"""Everything that depends on the operating system: hardware, libraries, files and processes."""
