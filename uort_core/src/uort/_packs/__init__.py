"""The pack contract, the catalog of packs that exist, and finding those that are installed."""
