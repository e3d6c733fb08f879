"""The forecast, lateness and exports. Alone reads the metadata database."""
