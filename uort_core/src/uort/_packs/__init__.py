"""The pack contract, and finding the packs and runtimes that are installed."""
