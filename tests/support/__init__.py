"""What tests and benchmarks share: models, environments and fake hardware."""
